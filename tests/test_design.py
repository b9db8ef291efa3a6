"""Rules of the design that no other tool checks."""

from graphlib import TopologicalSorter

import grimp


def test_no_imports_run_in_a_circle():
    """Imports inside functions, and those for type checking alone, count too."""
    graph = grimp.build_graph("isostain", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100

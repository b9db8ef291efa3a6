"""What the tests of the public names share."""

import doctest
import inspect
import re
from functools import cached_property
from pathlib import Path

import isostain as iso

STUB = Path(iso.__file__).with_suffix(".pyi").read_text("utf-8")
VIEWER_NAMES = re.findall(r"^from \.gui\.\S+ import (\w+)", STUB, re.MULTILINE)


def run_examples(name):
    """Run the examples of a public name's docstring, after the imports that the package's docstring shows."""
    parser = doctest.DocTestParser()
    examples = parser.get_doctest(iso.__doc__ + "\n" + inspect.getdoc(getattr(iso, name)), {}, name, None, None)
    assert len(examples.examples) > len(parser.get_examples(iso.__doc__))
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert not outcome.failed, "".join(report)


def link_demo(folder, *demo_folders):
    """Make a folder like the one that ``isostain demo`` leaves, in which examples may write."""
    for demo_folder in demo_folders:
        for path in demo_folder.iterdir():
            (folder / path.name).symlink_to(path)
    return folder


def public_methods(kind):
    """The functions behind the methods and properties that a class has from our own source, `__init__` included."""
    for name in dir(kind):
        method = inspect.getattr_static(kind, name, None)
        if isinstance(method, property):
            method = method.fget
        elif isinstance(method, cached_property):
            method = method.func
        elif isinstance(method, classmethod | staticmethod):
            method = method.__func__
        if not inspect.isfunction(method) or (name.startswith("_") and name != "__init__"):
            continue
        is_generated = method.__code__.co_filename.startswith("<")  # as a dataclass's __init__ is
        if method.__module__.startswith("isostain") and not is_generated:
            yield method

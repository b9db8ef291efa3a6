"""Public names say what they take and give, and every class has a name of its own."""

import ast
import inspect
import re
import typing
from collections import Counter
from pathlib import Path

import pytest
from public_names import public_methods

import isostain as iso

CLASS_NAMES = [
    node.name
    for path in Path(iso.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
    if isinstance(node, ast.ClassDef)
]


def names_in(annotation):
    """The names of all the types in an annotation, also of those inside aliases and quotes."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return set(re.findall(r"\w+", annotation))
    if isinstance(annotation, list):  # the parameters of a Callable
        return set().union(*map(names_in, annotation))
    if getattr(annotation, "__module__", "").startswith("numpy"):  # NumPy's own aliases hold Any
        return set()
    return {getattr(annotation, "__name__", "")} | names_in(list(typing.get_args(annotation)))


def test_any_is_seen_wherever_it_stands():
    assert "Any" in names_in(list[tuple[int, typing.Any]] | None)
    assert "Any" in names_in(typing.Callable[[typing.Any], int])
    assert "Any" in names_in(list["Any | None"])  # noqa: F821


@pytest.mark.parametrize("name", iso.__all__)
def test_parameters_and_returns_have_real_types(name):
    public = getattr(iso, name)
    vague = []
    for function in public_methods(public) if inspect.isclass(public) else [public]:
        signature = inspect.signature(function)
        annotations = {key: each.annotation for key, each in signature.parameters.items() if key not in ("self", "cls")}
        for key, annotation in (annotations | {"return": signature.return_annotation}).items():
            if annotation is inspect.Signature.empty or "Any" in names_in(annotation):
                vague.append(f"{function.__qualname__}: {key}")
    assert vague == []


def test_what_functions_return_is_exported():
    """test_docs.py checks that the reference lists every export."""
    functions = [each for each in map(iso.__getattr__, iso.__all__) if inspect.isfunction(each)]
    returned = names_in([inspect.signature(each).return_annotation for each in functions])
    assert {"Slide", "ListedScan", "Her2Model"} <= returned
    assert returned.intersection(CLASS_NAMES) - set(iso.__all__) == set()


def test_class_names_are_unique():
    counts = Counter(name.lstrip("_") for name in CLASS_NAMES)
    assert [name for name, count in counts.items() if count > 1] == []

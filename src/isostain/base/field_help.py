"""The fields of a settings class as a section of its docstring, so that each is described only once."""

import inspect
import re
import textwrap
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

FIRST_HEADING = re.compile(r"^[A-Z][\w ]+\n-{3,}$", re.MULTILINE)
LIMITS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}


def with_parameters(docstring: str, fields: Mapping[str, FieldInfo]) -> str:
    """The docstring with a numpydoc section on the fields that have a description. It is unchanged if none has."""
    entries = [_entry(name, field) for name, field in fields.items() if field.description]
    if not entries:
        return docstring
    section = "\n".join(["Parameters", "----------", *entries])
    text = inspect.cleandoc(docstring)
    heading = FIRST_HEADING.search(text)
    cut = heading.start() if heading else len(text)
    return f"{text[:cut].rstrip()}\n\n{section}\n\n{text[cut:]}".strip()


def _entry(name: str, field: FieldInfo) -> str:
    facts = [_type_name(field.annotation)]
    for limit in field.metadata:
        facts += [f"{words} {getattr(limit, key):g}" for key, words in LIMITS.items() if hasattr(limit, key)]
    if not field.is_required() and field.default_factory is None:
        facts.append(f"default {field.default!r}")
    sentences = f"{field.title}. {field.description}" if field.title else f"{field.description}"
    return f"{name} : {', '.join(facts)}\n" + textwrap.indent(textwrap.fill(sentences, 100), "    ")


def _type_name(annotation: object) -> str:
    origin = get_origin(annotation)
    if origin is Literal:
        return "{" + ", ".join(map(repr, get_args(annotation))) + "}"
    if origin in (Union, UnionType):
        return " or ".join(map(_type_name, get_args(annotation)))
    if origin is Annotated:
        return _type_name(get_args(annotation)[0])
    if annotation is NoneType:
        return "None"
    return str(getattr(annotation, "__name__", annotation))

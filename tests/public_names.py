"""What the tests of the public names share."""

import inspect
from functools import cached_property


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

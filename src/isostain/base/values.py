"""Frozen values: declared once, checked on entry, and saved as versioned JSON."""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable, Generator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from .errors import IsostainError
from .field_help import with_parameters
from .files import PathLike, read_text, write_text

MOST_PIXEL_BYTES = 1 << 26


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _floats(value: Any) -> np.ndarray:
    try:
        array = np.array(value, float)
    except TypeError as error:
        raise ValueError("must be numbers") from error
    if not np.isfinite(array).all():
        raise ValueError("must be finite numbers")
    return _frozen(array)


def _pixels(value: Any) -> np.ndarray:
    if isinstance(value, str):
        try:
            value = np.frombuffer(zlib.decompressobj().decompress(base64.b64decode(value), MOST_PIXEL_BYTES), np.uint8)
        except zlib.error as error:
            raise ValueError("is damaged") from error
    return _frozen(np.array(value, np.uint8).reshape(-1, 3))


def _packed(pixels: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(pixels.tobytes(), 1)).decode()


Floats = Annotated[np.ndarray, PlainValidator(_floats), PlainSerializer(lambda array: array.tolist())]
Pixels = Annotated[np.ndarray, PlainValidator(_pixels), PlainSerializer(_packed)]


class Value(BaseModel):
    """An immutable record. Two are equal when all that they would save is equal.

    Examples
    --------
    >>> class SizeSettings(iso.Value):
    ...     unit: float = 1000.0
    >>> SizeSettings().replace(unit=10) == SizeSettings(unit=10)
    True
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: object) -> None:
        """Let `help` show the titles and descriptions of the fields, which the docks and the commands show too."""
        super().__pydantic_init_subclass__(**options)
        cls.__doc__ = with_parameters(cls.__doc__ or "", cls.model_fields) or None

    def __init__(self, **fields: object) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or type(self).__name__
            raise IsostainError(f"Invalid {where}: {problem['msg'].removeprefix('Value error, ')}.") from None

    def replace(self, **changes: object) -> Self:
        """A checked copy with some fields changed."""
        return type(self)(**dict(self) | changes)

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        """The same as `replace`. Pydantic's own copy would skip the checks, and keep the old `token`."""
        return self.replace(**update or {})

    @cached_property
    def token(self) -> str:
        """A digest of the content, the same in every process."""
        return digest(type(self).__name__, self.model_dump_json())

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """The fields alone; pydantic would also give what `cached_property` has stored."""
        yield from ((name, getattr(self, name)) for name in type(self).model_fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self.token == other.token

    def __hash__(self) -> int:
        return hash(self.token)


Migration = Callable[[dict[str, Any]], dict[str, Any]]


class Saved(Value):
    """A value with a file format of its own.

    To change the format, raise `version` and add to `migrations` the step from the version before. A step takes the
    saved JSON of that version and returns the JSON of the next.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    migrations: ClassVar[Mapping[int, Migration]] = {}

    def to_dict(self) -> dict[str, object]:
        """The value as JSON data, with its format and version."""
        return {"format": f"isostain-{self.kind}", "version": self.version, **self.model_dump(mode="json")}

    @classmethod
    def from_dict(cls, saved: object, name: str = "The data") -> Self:
        """The value that `to_dict` described, migrated from any earlier version. Errors call the data `name`."""
        if not isinstance(saved, dict) or saved.get("format") != f"isostain-{cls.kind}":
            raise IsostainError(f"{name} is not an isostain {cls.kind}. Choose a file that was saved as one.")
        saved_version: Any = saved.get("version")
        if saved_version not in range(1, cls.version + 1):
            raise IsostainError(
                f"{name} has format version {saved_version}; this release reads up to version {cls.version}. "
                "Upgrade napari-isostain."
            )
        try:
            for step in range(int(saved_version), cls.version):
                saved = cls.migrations[step](saved)
        except (AttributeError, IndexError, KeyError, TypeError) as error:
            raise IsostainError(f"{name} is damaged: a part of it is missing. Restore it, or make it again.") from error
        try:
            return cls(**{key: value for key, value in saved.items() if key not in ("format", "version")})
        except IsostainError as error:
            raise IsostainError(f"{name} is damaged. {error} Restore it, or make it again.") from None

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write the value as JSON."""
        return write_text(path, json.dumps(self.to_dict(), indent=1, ensure_ascii=False) + "\n", overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a value that `save` wrote."""
        return cls.from_dict(read_json(path), Path(path).name)


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise IsostainError(
            f"{Path(path).name} is not valid JSON ({error.msg}, line {error.lineno}). Restore it, or save it again."
        ) from None


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]

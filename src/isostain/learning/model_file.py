"""The file format of everything that holds large arrays: a ZIP of one JSON header and plain ``.npy`` files."""

import base64
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo

from ..base.errors import IsostainError
from ..base.files import PathLike, staged
from ..base.values import Saved
from ..stains.dyes import Stains
from ..stains.profile import Profile

HEADER = "header.json"
MOST_BYTES = 1 << 33


def _array(value: Any) -> np.ndarray:
    if isinstance(value, str):
        value = np.lib.format.read_array(io.BytesIO(base64.b64decode(value)), allow_pickle=False)
    array = np.asarray(value, order="C").view()
    if array.dtype.kind not in "biuf":
        raise ValueError("must be an array of numbers")
    array.flags.writeable = False
    return array


def _stored(array: np.ndarray, info: SerializationInfo) -> Any:
    """A reference to a file in the archive that is being written; outside an archive, the array as text."""
    if info.context is None:
        np.lib.format.write_array(buffer := io.BytesIO(), array, allow_pickle=False)
        return base64.b64encode(buffer.getvalue()).decode()
    arrays = info.context["arrays"]
    arrays[name := f"{len(arrays)}.npy"] = array
    return {"$array": name}


Array = Annotated[np.ndarray, PlainValidator(_array), PlainSerializer(_stored)]


class Archive(Saved):
    """A saved value whose `Array` fields, at any depth, are stored beside its JSON. Loading runs no code."""

    def save(self, path: PathLike, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Path:
        """Write the value as one file."""
        arrays: dict[str, np.ndarray] = {}
        fields = self.model_dump(mode="json", context={"arrays": arrays})
        header = {"format": f"isostain-{self.kind}", "version": self.version, **fields}
        with (
            staged(path, overwrite, inputs) as part,
            zipfile.ZipFile(part, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            with archive.open(HEADER, "w") as file:  # unlike writestr, it leaves out the time of writing
                file.write(json.dumps(header, ensure_ascii=False).encode())
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)
        return Path(path).expanduser()

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a value that `save` wrote."""
        return cls.from_dict(read_archive(path), Path(path).name)

    @classmethod
    def given(cls, value: Self | PathLike | None) -> Self:
        """The value itself, or the one in a file."""
        if isinstance(value, str | os.PathLike):
            return cls.load(value)
        if not isinstance(value, cls):
            kind = cls.kind.replace("-", " ")
            raise IsostainError(f"A {type(value).__name__} is not a {kind}. Give a {kind}, or the path of a saved one.")
        return value


def read_archive(path: PathLike) -> Any:
    """The header of an archive, with its arrays in place. Its ``format`` says what it holds."""
    path = Path(path).expanduser()

    def with_array(entry: dict[str, Any]) -> Any:
        if list(entry) != ["$array"]:
            return entry
        with archive.open(entry["$array"]) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
                raise IsostainError(f"{path.name} unpacks to over {MOST_BYTES >> 30} GB, the limit. Check the file.")
            return json.loads(archive.read(HEADER), object_hook=with_array)
    except OSError as error:
        raise IsostainError(f"Cannot read {path.name}: {error.strerror}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, MemoryError) as error:
        raise IsostainError(
            f"{path.name} is damaged, or was not saved by isostain. Choose another file, or make it again."
        ) from error


class Model(Archive):
    """What every taught model records. A subclass sets `kind` and adds its fitted numbers and its examples.

    Attributes
    ----------
    classes : tuple of str
    mpp : float or None
        The pixel size, in µm, that its features were measured at. Slides are resampled to it.
    stains : {"H-DAB", "H&E"} or None
        None for a model that does not separate stains.
    """

    classes: tuple[str, ...]
    mpp: float | None = Field(None, gt=0)
    stains: Stains | None = None

    def check_stains(self, profile: Profile) -> None:
        """Refuse a profile of other stains than those that the model was taught on."""
        if self.stains not in (None, profile.stains):
            raise IsostainError(
                f"This model was taught on {self.stains} slides, and the profile is {profile.stains}. "
                f"Teach one on {profile.stains} slides."
            )

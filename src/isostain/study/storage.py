"""A study as a file.

Results are told from stale ones by digests of their inputs, and any new field of a setting changes those digests. So a
saved study also lists which of its results were current, and opening it gives those today's digests. A seal shows
that the file was not edited by hand since that list was made.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from ..base.errors import IsostainError
from ..base.files import PathLike, is_there, staged, write_text
from ..base.values import digest, read_json
from .analyses import is_registered
from .contents import AnyStudy, StudyContents
from .files import with_paths
from .records import Batch, Scores
from .staleness import found_from, inputs_of
from .version_1 import CurrentDigests, current_in_version_1


def write_study(study: StudyContents, path: PathLike, overwrite: bool) -> Path:
    path = Path(path).expanduser().absolute()
    if unsaved := [each.name for each in study.slides if not each.file.path]:
        raise IsostainError(f"{unsaved[0]} is not a file, so it could not be reopened. Export it, or remove it.")
    slides = {each.file.path for each in study.slides}

    def relative(file: str, fingerprint: str) -> str:
        source = Path(file)
        if file not in slides and is_there(source) and source.is_file():
            source = _copied(source, path.with_suffix(".files") / f"{fingerprint}{source.suffix}")
        try:
            return Path(os.path.relpath(source.parent.resolve() / source.name, path.parent.resolve())).as_posix()
        except ValueError:  # another Windows drive has no relative path
            return str(source)

    text = json.dumps(with_paths(study.to_dict(), relative), ensure_ascii=False, separators=(",", ":"))
    return write_text(path, text + "\n", overwrite, study.inputs)


def _copied(source: Path, copy: Path) -> Path:
    if not copy.exists():
        with staged(copy) as part:
            shutil.copyfile(source, part)
    return copy


def read_study(path: PathLike) -> Any:
    """The saved JSON, with absolute paths."""
    folder = Path(path).expanduser().parent.resolve()
    return with_paths(read_json(path), lambda file, _: os.path.normpath(folder / file))


def sealed(saved: dict[str, Any], study: StudyContents) -> dict[str, Any]:
    """A study's JSON with the list of its current results, and the seal."""
    current: CurrentDigests = {}
    records: list[tuple[int, Batch | Scores]] = [*enumerate(study.batches), *enumerate(study.scores)]
    for index, record in records:
        for field, todays in _digests(study, record).items():
            if getattr(record, field) == todays:
                current.setdefault(field, []).append(index)
    saved = saved | {"current": current}
    return saved | {"seal": _seal(saved)}


def unsealed(saved: Any) -> tuple[Any, CurrentDigests]:
    """A study's JSON without those two, and the list if it can be trusted."""
    if not isinstance(saved, dict):
        return saved, {}
    if saved.get("version") == 1:
        return saved, current_in_version_1(saved)
    contents = {key: value for key, value in saved.items() if key != "seal"}
    is_intact = saved.get("seal") == _seal(contents)
    current = contents.pop("current", {})
    return contents, current if is_intact else {}


def _seal(saved: dict[str, Any]) -> str:
    """Paths do not count, so that they may be corrected by hand."""
    return digest(json.dumps(with_paths(saved, lambda *_: ""), sort_keys=True))


def with_todays_digests(study: AnyStudy, current: CurrentDigests) -> AnyStudy:
    """The study with the listed results current again."""
    places = {(field, index) for field, indices in current.items() for index in indices}

    def renewed(index: int, record: Batch | Scores) -> Batch | Scores:
        digests = _digests(study, record)
        return record.replace(**{field: digests[field] for field in digests if (field, index) in places})

    return study.replace(
        batches=[renewed(*each) for each in enumerate(study.batches)],
        scores=[renewed(*each) for each in enumerate(study.scores)],
    )


def _digests(study: StudyContents, record: Batch | Scores) -> dict[str, str]:
    """What each digest of a record would be if the record were made now."""
    if isinstance(record, Batch):
        if (record.marker, record.name) not in study.groups:
            return {}
        return {"profiled_from": study.profile_inputs(record), "matched_from": study.match_inputs(record)}
    if not (is_registered(record.kind) and study.has_slide(record.slide)):
        return {}
    entry = study.entry(record.slide)
    return {"inputs": inputs_of(study, entry, record.kind), "found_from": found_from(study, entry, record.kind)}

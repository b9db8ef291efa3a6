"""What the commands that teach a model share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import IsostainError
from ..base.files import check_output
from ..learning.model_file import Model
from ..study.job import SlideJob
from ..study.records import Marker
from .common import progress_bar
from .options import Preparation
from .outputs import as_text, inputs_of_command
from .studies import CommandStudy


def teach(
    slides: Sequence[Path],
    given: Preparation,
    marker: Marker,
    path: Path,
    example: Callable[[SlideJob], Any],
    train: Callable[[list[Any]], Model],
    inputs: Sequence[Path | None] = (),
) -> None:
    """Train on each slide's example and save the model. A slide that is refused stops it."""
    read = inputs_of_command(slides, given, inputs)
    check_output(path, given.overwrite, read)
    study = CommandStudy(slides, given, marker)
    examples = study.each(example)
    if study.problems:
        raise IsostainError(" ".join(study.problems.values()))
    with progress_bar():
        model = train(list(examples.values()))
    save_taught(model, path, given.overwrite, read)


def save_taught(model: Model, path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Write a model, and print its accuracy."""
    model.save(path, overwrite, inputs)
    print(as_text(model.table), *getattr(model, "notes", ()), f"Wrote {path}", sep="\n")  # type: ignore[attr-defined]

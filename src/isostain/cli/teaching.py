"""What the commands that teach a model share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import IsostainError
from ..base.files import check_output
from ..learning.model_file import Model
from .common import progress_bar
from .scoring import Preparation, Prepared, Run, as_text


def teach(
    slides: Sequence[Path],
    given: Preparation,
    path: Path,
    example: Callable[[Prepared], Any],
    train: Callable[[list[Any]], Model],
    inputs: Sequence[Path | None] = (),
) -> None:
    """Train on each slide's example and save the model. A slide that is refused stops it."""
    run = Run(slides, given.replace(overwrite=True), None, "teaching", (), inputs)  # it writes no table
    check_output(path, given.overwrite, run.inputs)
    examples = run.each(example)
    if run.problems:
        raise IsostainError(" ".join(run.problems.values()))
    with progress_bar():
        model = train(list(examples.values()))
    save_taught(model, path, given.overwrite, run.inputs)


def save_taught(model: Model, path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Write a model, and print its accuracy."""
    model.save(path, overwrite, inputs)
    print(as_text(model.table), *getattr(model, "notes", ()), f"Wrote {path}", sep="\n")  # type: ignore[attr-defined]

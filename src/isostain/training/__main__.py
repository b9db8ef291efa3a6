"""The command ``python -m isostain.training``."""

import logging
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import cv2
import typer

from ..base.errors import IsostainError
from ..base.files import check_output
from .schedule import TrainingPlan
from .sets import read_sets

_SHIPPED = TrainingPlan()


def rebuild(
    data: Annotated[Path, typer.Argument(help="The folder that holds brca-m2c, tnbc, nuinsseg and dsb2018.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    steps: Annotated[int, typer.Option(help="Batches to learn from.")] = _SHIPPED.steps,
    seed: Annotated[int, typer.Option(help="The seed of every random choice.")] = _SHIPPED.seed,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output.")] = False,
) -> None:
    """Train the cell network on restained tissue. The defaults are those of the shipped weights.

    Checkpoints go to the folder OUTPUT.checkpoints. Give the same command again to resume an interrupted run.
    """
    plan = TrainingPlan(seed=seed, steps=steps)
    check_output(output, overwrite, [data])
    if not (find_spec("torch") and find_spec("onnx")):
        raise IsostainError('Training needs PyTorch and ONNX. Install them with pip install "napari-isostain[train]".')
    import torch

    from .trainer import train_cell_network

    # Sums depend on how they are split between threads, so only one thread gives the same weights on every run.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    train_cell_network(read_sets(data), output, plan, f"{output}.checkpoints", overwrite)
    typer.echo(f"Wrote {output}.")


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S", level=logging.ERROR)
    logging.getLogger(__package__).setLevel(logging.INFO)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(rebuild)
    try:
        app(prog_name="python -m isostain.training")
    except IsostainError as error:
        sys.exit(f"Error: {error}")

"""A training run, with checkpoints from which it resumes."""

import logging
from pathlib import Path

import numpy as np
import torch

from ..base.errors import IsostainError
from ..base.files import PathLike, check_output, staged
from ..learning.cell_network import CellNetwork
from ..learning.network_layout import CELL_CLASSES, NETWORK_HALO, NETWORK_MPP
from .batches import BatchSource
from .descent import Descent
from .export import calibration_crops, quantised, with_metadata
from .outlining import with_outlines
from .schedule import TrainingPlan
from .sets import FieldSets, split_by_patient
from .unet import CellUNet, as_onnx
from .validation import ValidationScores, validate, validation_crops

_log = logging.getLogger(__name__)
_STATE = "state.npz"


def train_cell_network(
    sets: FieldSets, output: PathLike, plan: TrainingPlan, checkpoints: PathLike, overwrite: bool = False
) -> ValidationScores:
    """Train the cell network, and write the checkpoint that does best on the left-out patients.

    Parameters
    ----------
    sets : dict
        The four public sets, from `read_sets`.
    output : path
        The ONNX file to write.
    plan : TrainingPlan
        The seed and the number of steps.
    checkpoints : path
        A folder. If it holds an interrupted run, that run goes on, to the weights that an unbroken one gives.
        Until its learning rate starts to fall, it may go on with another number of steps.
    overwrite : bool
        Whether to replace `output`.

    Returns
    -------
    ValidationScores
        Those of the written network. They are also in its metadata.
    """
    check_output(output, overwrite)
    folder = Path(checkpoints).expanduser()
    training, validation = split_by_patient(sets)
    torch.manual_seed(plan.seed)
    descent = Descent(CellUNet())
    done = _resume(descent, plan, folder)

    first, *later = plan.stops
    if not done:
        _learn(descent, BatchSource(training, plan.seed, "outlines"), plan, range(first))
        _save_checkpoint(descent, plan, first, folder)
        done = first

    outliner = CellNetwork.open(_network_path(folder, first))
    training = with_outlines(training, outliner)
    source = BatchSource(training, plan.seed)
    for stop in later:
        if stop == plan.candidates[0]:
            source = BatchSource(training, plan.seed, "classes")
            descent.fix_all_but_classes()
        if stop > done:
            _learn(descent, source, plan, range(done, stop))
            _save_checkpoint(descent, plan, stop, folder)
            done = stop

    crops = validation_crops(with_outlines(validation, outliner), plan.validation_crops)
    calibration = calibration_crops(training)
    candidates = {stop: quantised(_network_path(folder, stop), calibration) for stop in plan.candidates}
    scores = {stop: validate(CellNetwork(weights, "the network"), crops) for stop, weights in candidates.items()}
    best = max(scores, key=lambda stop: scores[stop].merit)
    _log.info("Step %d does best on the left-out patients: %s", best, scores[best])
    _write(output, with_metadata(candidates[best], _metadata(plan, best, scores[best])), overwrite)
    return scores[best]


def _learn(descent: Descent, source: BatchSource, plan: TrainingPlan, steps: range) -> None:
    total = torch.zeros(())
    for step in steps:
        descent.network.train(not plan.settled(step))
        total = total + descent.step(source.batch(step), plan.pace(step))
    means = ", ".join(f"{mean:.3f}" for mean in total / len(steps))
    _log.info(
        "Step %d of %d. Losses of centres, membrane, nucleus, rays, classes: %s", steps.stop, plan.stops[-1], means
    )


def _metadata(plan: TrainingPlan, step: int, scores: ValidationScores) -> dict[str, str]:
    layout = {"mpp": str(NETWORK_MPP), "halo": str(NETWORK_HALO), "classes": ",".join(CELL_CLASSES)}
    figures = {name: f"{value:.4g}" for name, value in scores._asdict().items()}
    return layout | figures | {"plan": plan.model_dump_json(), "step": str(step)}


def _network_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:06}.onnx"


def _write(path: PathLike, weights: bytes, overwrite: bool) -> None:
    with staged(path, overwrite) as part:
        part.write_bytes(weights)


def _save_checkpoint(descent: Descent, plan: TrainingPlan, done: int, folder: Path) -> None:
    _write(_network_path(folder, done), as_onnx(descent.network), overwrite=True)
    arrays = {name: values.numpy() for name, values in descent.state().items()}
    with staged(folder / _STATE, overwrite=True) as part, part.open("wb") as file:
        np.savez(file, allow_pickle=False, plan=plan.model_dump_json(), done=done, **arrays)


def _resume(descent: Descent, plan: TrainingPlan, folder: Path) -> int:
    """Load the folder's last checkpoint, if it has one, and return the steps done."""
    if not (folder / _STATE).exists():
        return 0
    with np.load(folder / _STATE) as saved:
        if not plan.starts_as(TrainingPlan.model_validate_json(str(saved["plan"])), int(saved["done"])):
            raise IsostainError(f"{folder} holds another run, {saved['plan']}. Use its settings, or another folder.")
        descent.restore({name: torch.from_numpy(saved[name]) for name in saved if "/" in name})
        return int(saved["done"])

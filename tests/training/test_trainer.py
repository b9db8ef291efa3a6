import pytest

from isostain import IsostainError
from isostain.learning.cell_network import CellNetwork
from isostain.training import __main__ as command
from isostain.training.schedule import TrainingPlan

PLAN = TrainingPlan(steps=20, class_steps=4, checkpoint_steps=10, validation_crops=2)


def test_the_command_refuses_before_it_trains(set_folder, tmp_path, monkeypatch):
    (tmp_path / "old.onnx").touch()
    with pytest.raises(IsostainError, match="already exists"):
        command.rebuild(set_folder, tmp_path / "old.onnx")
    with pytest.raises(IsostainError, match="Invalid steps"):
        command.rebuild(set_folder, tmp_path / "new.onnx", steps=0)
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    with pytest.raises(IsostainError, match=r"napari-isostain\[train\]"):
        command.rebuild(set_folder, tmp_path / "new.onnx")


def test_an_interrupted_run_resumes_to_the_same_weights(sets, tmp_path, monkeypatch):
    pytest.importorskip("torch").set_num_threads(1)
    from isostain.training import batches, export, trainer

    monkeypatch.setattr(batches, "_FRESH", 1)
    monkeypatch.setattr(export, "_CALIBRATION_CROPS", 2)
    monkeypatch.setattr(batches, "_DELAYS", (0, 1))
    scores = trainer.train_cell_network(sets, tmp_path / "whole.onnx", PLAN, tmp_path / "whole")
    assert float(CellNetwork.open(tmp_path / "whole.onnx").metadata["centre_threshold"]) == scores.centre_threshold

    def interrupt(plan, step):
        if step == 15:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingPlan, "settled", interrupt)
        trainer.train_cell_network(sets, tmp_path / "resumed.onnx", PLAN, tmp_path / "resumed")
    with pytest.raises(IsostainError, match="holds another run"):
        trainer.train_cell_network(sets, tmp_path / "resumed.onnx", PLAN.replace(seed=1), tmp_path / "resumed")
    trainer.train_cell_network(sets, tmp_path / "resumed.onnx", PLAN, tmp_path / "resumed")
    for name in ("{}.onnx", "{}/step-000024.onnx"):
        assert (tmp_path / name.format("whole")).read_bytes() == (tmp_path / name.format("resumed")).read_bytes()

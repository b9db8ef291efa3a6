from pathlib import Path

import cv2
import numpy as np
import pytest
from drawn_nuclei import PROFILE, box, field, find, matching

import isostain as iso
from isostain.learning.cell_network import shipped_network
from isostain.scoring.taught.model import NucleusModel

KINDS = ("tumour", "lymphocyte", "strong")
IMAGE, TRUTH = field(KINDS, side=288)
OTHER, OTHER_TRUTH = field(KINDS, seed=1)


def train(points=TRUTH, fields=None, image=IMAGE, **options):
    return iso.train_nuclei([(image, points, fields)], **{"mpp": 0.5, "profile": PROFILE} | options)


@pytest.fixture(scope="module")
def model():
    return train()


def test_learns_classes_and_reports_its_accuracy(model):
    assert matching(find(OTHER, model=model), OTHER_TRUTH).label.tolist() == OTHER_TRUTH.label.tolist()
    assert model.table.label.tolist() == ["any", *sorted(KINDS)]
    assert model.table.f1.min() > 0.95
    assert (model.accuracy, len(model.examples)) == (1, len(TRUTH))


def test_a_class_may_have_the_name_of_the_row_of_detection():
    assert train(TRUTH.replace("strong", "any")).table.label.tolist() == ["any", "any", "lymphocyte", "tumour"]


def test_cross_validation_is_not_fooled_by_random_labels():
    shuffled = TRUTH.assign(label=np.random.default_rng(0).choice(["a", "b"], len(TRUTH)))
    assert train(shuffled, detection=False).accuracy < 0.7


def test_a_model_is_never_worse_than_no_teaching_on_its_own_cross_validation():
    image, truth = field(("negative", "strong"), side=288)
    rng = np.random.default_rng(0)
    wrong = rng.random(len(truth)) < 0.2
    truth["label"] = np.where((truth.label == "strong") != wrong, "positive", "negative")
    table = train(truth[rng.random(len(truth)) < 0.8], image=image).table.set_index("label")
    assert table.untaught_f1.between(0.3, 0.95).all()
    assert table.f1["any"] >= table.untaught_f1["any"]
    assert table.f1.drop("any").mean() >= table.untaught_f1.drop("any").mean()


def test_a_model_keeps_its_own_network_and_the_tumour_cells(model):
    assert model.network.tobytes() == shipped_network().weights
    nuclei = find(OTHER, model=model)
    assert (nuclei.tumour == (nuclei.table.label == "tumour")).all()


@pytest.mark.parametrize("method", ["rings", "fauzi"])
def test_classes_can_be_taught_for_another_detector(method):
    model = train(settings={"method": method}, detection=False)
    nuclei = find(OTHER, model=model)
    assert (nuclei.outlines.centres == find(OTHER, settings={"method": method}).outlines.centres).all()
    assert matching(nuclei, OTHER_TRUTH).label.tolist() == OTHER_TRUTH.label.tolist()


def test_applies_at_another_pixel_size_and_any_tile_size(model):
    finer = find(cv2.resize(OTHER, None, fx=1.5, fy=1.5), mpp=0.5 / 1.5, model=model)
    assert matching(finer, OTHER_TRUTH[["y", "x"]] * 1.5, 3).label.tolist() == OTHER_TRUTH.label.tolist()
    assert find(OTHER, model=model, tile=130) == find(OTHER, model=model)


def test_unmarked_nuclei_teach_only_inside_the_fields():
    image, truth = field(KINDS, side=448)
    wanted = truth[(truth.label != "lymphocyte") & (truth.y < 192)]
    tasks = set()
    with iso.watch(lambda task, done, total: tasks.add(task)):
        model = train(wanted, [box(0, 0, 192, 448)], image)
    matching(find(OTHER, model=model), OTHER_TRUTH[OTHER_TRUTH.label != "lymphocyte"])
    assert {"Reading the marked fields", "Learning from the marks"} <= tasks


def test_positive_and_negative_classes_decide_the_grade():
    from napari.layers import Points

    calls = np.where(TRUTH.label == "lymphocyte", "Positive", "negative")  # against the stain
    layer = Points(TRUTH[["y", "x"]].to_numpy() - 0.5, features={"class": calls})
    nuclei = find(OTHER, model=train(layer, detection=False)).regrade({"weak": 0.1})
    assert matching(nuclei, OTHER_TRUTH).grade.tolist() == (OTHER_TRUTH.label == "lymphocyte").astype(int).tolist()


def test_a_model_names_nuclei_from_another_tool(model):
    labels = find(OTHER).paint((0, 0, 384, 384), by="index")
    table = matching(find(OTHER, model=model, segmentation=labels), OTHER_TRUTH)
    assert table.label.tolist() == OTHER_TRUTH.label.tolist()


def test_a_saved_model_gives_the_same_nuclei(model, tmp_path):
    path = model.save(tmp_path / "model.zip")
    assert find(OTHER, model=path) == find(OTHER, model=model)
    assert NucleusModel.load(path).table.equals(model.table)


def test_version_1_opens():
    nuclei = find(OTHER, model=Path(__file__).parents[1] / "formats/nucleus-model-1.zip")
    assert matching(nuclei, OTHER_TRUTH).label.tolist() == OTHER_TRUTH.label.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": TRUTH[:9]}, "too few to learn"),
        ({"points": TRUTH.assign(label=["tumor", *TRUTH.label[1:]])}, "class tumor has too few"),
        ({"points": TRUTH.assign(label="one"), "detection": False}, "nothing to learn"),
        ({"fields": [box(0, 0, 50, 50)]}, "learn to miss"),
        ({"image": np.tile(IMAGE, (7, 8, 1))}, "too large to be marked in full"),
        ({"image": np.full_like(IMAGE, 235)}, "Nothing like a nucleus"),
        ({"mpp": None}, "pixel size"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(iso.IsostainError, match=message):
        train(**options)

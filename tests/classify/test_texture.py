from pathlib import Path

import cv2
import numpy as np
import pytest
from drawn_tissue import KINDS, smear
from PIL import Image
from synthetic import tissue

import isostain as iso
from isostain.classify.texture import TextureModel
from isostain.learning.neighbours import Neighbours
from isostain.learning.wavelets import features_of, frame_sums


def examples(seeds=range(5)):
    return [smear(kind, seed) for kind in KINDS for seed in seeds], [kind for kind in KINDS for _ in seeds]


@pytest.fixture(scope="module")
def model():
    return iso.train_texture(*examples(), mask_nuclei=True, mpp=0.5)


def frame_features(grey, mask=True):
    return features_of(frame_sums(grey, np.full(grey.shape, mask, np.uint8), 1))[0]


def test_features_see_only_their_mask_and_add_up():
    grey = np.random.default_rng(0).normal(128, 20, (96, 192)).astype(np.float32)
    left, quiet = np.zeros(grey.shape, bool), grey.copy()
    left[:, :64], quiet[:, 100:] = True, 0
    assert np.allclose(frame_features(grey, left), frame_features(quiet, left))
    assert np.allclose(features_of(frame_sums(grey, 1 + left, 2).sum(axis=0, keepdims=True)), frame_features(grey))


def test_whitening_ignores_a_noisy_feature_and_leaving_out_is_honest():
    rng, labels = np.random.default_rng(0), ["a", "b"] * 30
    features = rng.normal(size=(60, 4)) * [0.1, 100, 100, 100]
    assert Neighbours(examples=features, labels=labels).accuracy([1])[1] < 0.7
    features[::2, 0] += 1
    assert Neighbours(examples=features, labels=labels).accuracy([1, 3]) == {1: 1, 3: 1}


def test_backgrounds_are_told_apart_whatever_the_nuclei(model):
    images = [smear(kind, 20, nuclei) for kind in KINDS for nuclei in (0, 90)]
    assert model.predict(images, mpp=0.5) == ["fibrillary"] * 2 + ["smooth"] * 2
    assert model.table.k.tolist() == [1, 3, 5, 7]
    assert model.table.accuracy[model.table.used].item() == 100


def test_the_nearest_example_of_an_example_is_itself(model):
    found = model.classify(smear("smooth", 2), mpp=0.5)
    assert (found.nearest[0, 0], found.table.distance_1[0], found.table.note[0]) == (7, pytest.approx(0, abs=1e-6), "")
    assert np.array_equal(found.thumbnails[0], model.thumbnails[7])


def test_one_folder_a_class(tmp_path):
    for index, (image, kind) in enumerate(zip(*examples(), strict=True)):
        (tmp_path / kind).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / kind / f"{index}.PNG")
    (tmp_path / "smooth/._5.png").write_text("what macOS leaves behind")
    model = iso.train_texture(tmp_path, mask_nuclei=True)
    assert model.predict(tmp_path / "smooth") == ["smooth"] * 5


def test_regions_as_examples_and_an_empty_one():
    images, labels = examples(range(2))
    boxes = [[(0, x), (0, x + 192), (192, x + 192), (192, x)] for x in range(0, 768, 192)]
    model = iso.train_texture([np.hstack(images)] * 4, labels, regions=[[box] for box in boxes])
    table = model.classify(np.hstack(images), [*boxes, [(0, 0), (0, 9), (9, 0)]]).table
    assert table.label.tolist() == [*labels, ""]
    assert "too small" in table.note[4]


def test_other_pixel_sizes_and_stains(model):
    finer = cv2.resize(smear("fibrillary", 30), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    assert model.predict(finer, mpp=0.25) == ["fibrillary"]
    for image, mpp, message in (finer, 2, "finer scan"), (finer, None, "or give mpp"), (tissue(), 0.5, "taught on H&E"):
        with pytest.raises(iso.IsostainError, match=message):
            model.predict(image, mpp=mpp)


@pytest.mark.parametrize(
    ("labels", "message"), [(["a"] * 4, "two classes"), (["a", "b"], "one label"), (None, "one label")]
)
def test_wrong_labels(labels, message):
    with pytest.raises(iso.IsostainError, match=message):
        iso.train_texture(examples(range(2))[0], labels)


def test_saved_models(model, tmp_path):
    assert TextureModel.load(model.save(tmp_path / "smears.model")) == model
    old = TextureModel.load(Path(__file__).parents[1] / "formats/texture-model-1.zip")
    assert old.predict([smear(kind, 9) for kind in KINDS]) == KINDS


def test_cores_keep_their_case_and_folders_every_kind_of_slide(model, tmp_path):
    image = examples([0])[0][0]
    cores = iso.Grid().add(*np.divide(image.shape[:2], 2), radius=len(image) / 2).set_case("A1", "007")
    assert model.classify(image, cores, 0.5).table.case.tolist() == ["007"]
    iso.write_slide(image, tmp_path / "a.tif", mpp=0.5).rename(tmp_path / "a.btf")
    assert len(model.predict(tmp_path)) == 1

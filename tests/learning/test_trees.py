import json
import zipfile

import numpy as np
import pytest
from drawn_nuclei import PROFILE
from sklearn import ensemble

import isostain as iso
from isostain.learning.features import feature_maps, halo_of
from isostain.learning.model_file import Model
from isostain.learning.trees import Trees

SAMPLES = np.random.default_rng(0).normal(size=(700, 5)).astype(np.float32)
SIGNAL = SAMPLES[:, 0] + SAMPLES[:, 1] * SAMPLES[:, 2]


class Forest(Model):
    kind = "test-forest"
    trees: Trees


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "HistGradientBoosting"])
@pytest.mark.parametrize("cuts", [None, [0], [-1, 0, 1]])
def test_arrays_predict_what_scikit_learn_does(family, cuts):
    learner = getattr(ensemble, family + ("Classifier" if cuts else "Regressor"))(random_state=0)
    learner.set_params(**{"max_iter" if family.startswith("Hist") else "n_estimators": 5})
    learner.fit(SAMPLES[:400], np.digitize(SIGNAL[:400], cuts) if cuts else SIGNAL[:400])
    expected = learner.predict_proba(SAMPLES) if cuts else learner.predict(SAMPLES)[:, None]
    assert Trees.of(learner).predict(SAMPLES) == pytest.approx(expected, abs=1e-5)


@pytest.fixture
def model():
    return Forest(classes=("a",), trees=Trees.of(ensemble.ExtraTreesRegressor(3, random_state=0).fit(SAMPLES, SIGNAL)))


def test_a_model_file_is_json_and_plain_arrays(model, tmp_path):
    path = model.save(tmp_path / "model.zip")
    assert Forest.load(path) == model == Forest.from_dict(model.to_dict())
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("header.json"))["version"] == 1
        assert all(np.load(archive.open(name)).dtype.kind in "uf" for name in archive.namelist()[1:])


def test_damaged_and_foreign_files_are_refused(model, tmp_path):
    path = model.save(tmp_path / "model.zip")
    with pytest.raises(iso.IsostainError, match="not an isostain nucleus-model"):
        iso.find_nuclei(np.full((64, 64, 3), 200, np.uint8), mpp=0.5, profile=PROFILE, model=path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(iso.IsostainError, match="damaged"):
        Forest.load(path)
    for change in ({"left": model.trees.left + np.uint32(9999)}, {"features": 2}, {"value": model.trees.value[1:]}):
        with pytest.raises(iso.IsostainError, match="do not fit"):
            model.trees.replace(**change)


def test_features_ignore_turning_and_tiling():
    def pixel_features(channels, scales):
        return np.dstack(list(feature_maps(channels, scales)))

    image, scales = np.random.default_rng(0).random((90, 90), np.float32), (1, 3)
    whole, halo = pixel_features([image], scales), halo_of(scales)
    assert np.rot90(whole) == pytest.approx(pixel_features([np.rot90(image).copy()], scales), abs=1e-4)
    part = pixel_features([image[20:70, 10:60].copy()], scales)[halo:-halo, halo:-halo]
    assert part == pytest.approx(whole[20 + halo : 70 - halo, 10 + halo : 60 - halo], abs=1e-5)


def test_scikit_learn_still_has_the_private_names_that_boosted_trees_are_read_from():
    fitted = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(SAMPLES, SIGNAL)
    assert np.ravel(fitted._baseline_prediction) == pytest.approx([SIGNAL.mean()], abs=1e-5)
    assert [len(trees) for trees in fitted._predictors] == [1, 1]
    fields = {"value", "is_leaf", "left", "right", "feature_idx", "num_threshold"}
    assert fields <= set(fitted._predictors[0][0].nodes.dtype.names)


def test_a_rule_of_cuts_gives_the_row_of_each_band():
    values = np.array([[1, 0], [0, 1], [2, 3]])
    predicted = Trees.of_cuts(5, 3, [-1, 0.5], values).predict(SAMPLES)
    assert (predicted == values[np.digitize(SAMPLES[:, 3], [-1, 0.5])]).all()

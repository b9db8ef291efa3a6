"""A user's ONNX file, function or class finds nuclei in the place of ours."""

import pickle

import numpy as np
import pytest
from drawn_nuclei import GRADED, field, find, matching, small_network
from scipy import ndimage

import isostain as iso
from isostain.learning.onnx_sessions import open_session
from isostain.scoring.finding import as_detector

IMAGE, TRUTH = field()
GRADES = [GRADED.index(label) for label in TRUTH.label]


def dark_blobs(pixels):
    return ndimage.label(pixels.mean(axis=2) < 175)[0]


class Listed:
    """Knows where the nuclei are, and calls the brown ones tumour."""

    title = "the list"
    classes = ("other", "Tumor")
    mpp = 0.5
    halo = 16

    def __init__(self, **spoilt):
        self.spoilt = spoilt

    def detect(self, patch):
        centres = TRUTH[["y", "x"]].to_numpy() - patch.outer[:2]
        found = iso.PatchNuclei(centres, np.full((len(TRUTH), 24), 7), (TRUTH.label != "negative").to_numpy(int))
        return found._replace(**self.spoilt)


@pytest.mark.parametrize("kind", ["onnx", "function", "finer function", "class"])
def test_every_kind_of_detector_plugs_in_alike(kind, tmp_path):
    model = {
        "onnx": small_network(tmp_path / "discs.onnx"),
        "function": dark_blobs,
        "finer function": iso.FunctionDetector(dark_blobs, mpp=0.25),
        "class": Listed(),
    }[kind]
    nuclei = find(IMAGE, model=model)
    table = matching(nuclei, TRUTH, within=1)
    assert table.grade.tolist() == GRADES
    assert table.area.median() == pytest.approx(149 / 4, rel=0.15)
    detector = pickle.loads(pickle.dumps(as_detector(model, iso.Detection())))
    assert isinstance(detector, iso.Detector)
    assert nuclei.found_by == detector.title
    assert find(IMAGE, model=detector, tile=101) == nuclei


def test_a_class_named_tumour_tells_the_tumour_cells(tmp_path):
    nuclei = iso.Nuclei.load(find(IMAGE, model=Listed()).save(tmp_path / "a.nuclei"))
    assert nuclei.tumour.tolist() == (nuclei.grade > 0).tolist()
    assert find(IMAGE, model=dark_blobs).tumour is None


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda pixels: pixels, "one array of whole numbers"),
        (lambda pixels: (dark_blobs(pixels), {}), "one array of whole numbers"),
        (lambda pixels: np.ones(pixels.shape[:2], int), "label of its own"),
        (Listed(radii=np.ones((len(TRUTH), 32))), "24 rays"),
        (Listed(radii=np.full((len(TRUTH), 24), np.nan)), "24 rays"),
        (Listed(label=None), "need labels"),
        (Listed(label=np.full(len(TRUTH), 2)), "need labels"),
        (Listed(tumour=[True]), "True or False"),
        ("none.onnx", "Cannot read none.onnx"),
    ],
)
def test_a_faulty_detector_is_refused(model, message):
    with pytest.raises(iso.IsostainError, match=message):
        find(IMAGE, model=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ("heat", "rays")}, "no output named centres"),
        ({"rays": 32}, "32 channels of rays"),
        ({"mpp": "fine"}, "states its mpp as fine"),
    ],
)
def test_a_network_of_another_layout_is_refused(options, message, tmp_path):
    with pytest.raises(iso.IsostainError, match=message):
        find(IMAGE, model=small_network(tmp_path / "other.onnx", **options))


def test_an_installed_gpu_provider_comes_first_and_a_run_takes_one_thread(monkeypatch):
    installed = ["AzureExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: installed)
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda _, options, providers: (options, providers))
    options, providers = open_session(b"only this test's", "a.onnx")
    assert providers == installed[1:]
    assert options.intra_op_num_threads == 1

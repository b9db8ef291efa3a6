import numpy as np
import pytest
from scipy.stats import ks_2samp
from synthetic import DATA, amounts, needs_data, other_batch, paint, tissue

import isostain as iso
from isostain.stains import diagnostics
from isostain.stains.comparison import gap
from isostain.stains.curves import Curve
from isostain.stains.fitting import profile_of, sample_of
from isostain.stains.qc import BatchQC

NEXT_SECTION = amounts(1100, seed=1)


@pytest.fixture(scope="module")
def target():
    return iso.fit_profile(tissue(1100))


def test_gap_is_the_ks_statistic_and_the_quantile_rmse():
    rng = np.random.default_rng(0)
    one, other = rng.gamma(2, 0.2, 30_000), rng.gamma(2, 0.25, 20_000)
    assert gap(one, other).ks == pytest.approx(ks_2samp(one, other).statistic, abs=1e-3)
    assert gap(one, one + 0.1).rmse == pytest.approx(0.1, abs=2e-3)


@pytest.mark.parametrize(
    ("image", "controls", "advice", "words"),
    [
        (paint(NEXT_SECTION), True, "none", "Leave it"),
        (other_batch(NEXT_SECTION), True, "colour", "glass differs by 17 levels"),
        (other_batch(NEXT_SECTION, (1, 1.5)), True, "fit", "DAB still differs"),
        (other_batch(NEXT_SECTION, (0.75, 1)), True, "fit", "haematoxylin still differs"),
        (other_batch(NEXT_SECTION, (1, 1.5)), False, "colour", "DAB may be biology"),
    ],
)
def test_advice(target, image, controls, advice, words):
    comparison = iso.compare(iso.fit_profile(image), target, controls)
    assert comparison.advice == advice and words in comparison.sentence
    assert set(comparison.table.stage) == {"before", "colour", *["fit"] * controls}
    assert (comparison.transform.fit != "none") == (advice == "fit")
    assert np.array_equal(comparison.transform.apply(image), image) == (advice == "none")


def test_fitting_and_checking_share_no_pixel():
    sample = sample_of(tissue(), None, "H-DAB")
    for crop in sample.crops:
        crop.pixels.flags.writeable = True
        crop.pixels[:] = crop.fitting.repeat(4, 0).repeat(4, 1)[..., None]
    assert sample.fitting_pixels.all() and not sample.held_out_pixels.any()


def test_diagnostics_rank_methods_and_see_erased_nuclei(target):
    source, wanted = (sample_of(each, None, "H-DAB") for each in (other_batch(amounts(600), (0.7, 1.4)), tissue(600)))
    qc = BatchQC("b", iso.compare(profile_of(source, "macenko"), profile_of(wanted, "macenko"), True), source, wanted)
    assert len(qc.ranking) == 35 and qc.ranking.fit[0] != "none"
    assert qc.ranking.rmse[qc.ranking.fit == "none"].min() > 3 * qc.ranking.rmse[0]
    assert qc.spread.most_degrees.max() < 2 and qc.kept[0].score > 0.95
    assert qc.quality.batch[0] > 99.5
    erasing = qc.comparison.transform.replace(curves=(Curve(x=[0, 0.1, 3], y=[0, 0.1, 0.1]), None))
    assert diagnostics.structure_kept(source, erasing)[0].score < 0.9


def test_a_tma_is_sampled_core_by_core(demo_folder):
    target, source = (iso.open_slide(demo_folder / f"control {name}.ome.tif") for name in "AB")
    grid = iso.find_cores(source).set_case(["A1", "A2"], tissue="tonsil").mark(["A3", "A4", "A5"], excluded=True)
    sample = sample_of(source, grid, "H-DAB")
    assert len({crop.core.name for crop in sample.crops}) == 19
    assert all(crop.fitting.all() or not crop.fitting.any() for crop in sample.crops)
    assert diagnostics.core_notes(sample) == (
        "Only 19 cores were sampled; 20 or more are advised.",
        "Fewer than 3 cores were sampled of: tonsil (2).",
    )
    wanted = iso.fit_profile(target, iso.find_cores(target).mark(["A3", "A4", "A5"], excluded=True))
    table = diagnostics.settling(sample, wanted, "macenko", True)
    assert table.cores.iloc[[0, -1]].tolist() == [3, 19]
    assert table.rmse[table.cores == 19].max() < 0.02


@needs_data
def test_two_real_scanners():
    source, target = (iso.fit_profile(DATA / f"two-scanners/OS-2-{name}.ome.tif") for name in ("vsi", "ndpi"))
    comparison = iso.compare(source, target, controls=True)
    ks = comparison.table.groupby("stage").ks.max()
    assert comparison.advice == "fit" and ks["before"] > 0.3 and ks["fit"] < 0.08

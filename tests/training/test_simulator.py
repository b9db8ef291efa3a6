import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from isostain import IsostainError
from isostain.training import markers
from isostain.training.batches import BATCH_SIZE, BatchSource
from isostain.training.chance import CROP, Chance
from isostain.training.drawings import flat_scene, ovals
from isostain.training.scenes import cut_field, real_scene
from isostain.training.schedule import TrainingPlan
from isostain.training.sets import read_sets, split_by_patient, split_clumps
from isostain.training.shapes import RAY_STEPS, StarShapes, cell_maps, nucleus_maps, shapes_of_labels, spaced
from isostain.training.simulator import LATE_MARKER_SHARES, SOURCE_SHARES, SimulatedCrop, simulate
from isostain.training.targets import training_pair, turned


def discs(centres, radius):
    return StarShapes.of(np.array(centres, float), np.full((len(centres), len(RAY_STEPS)), radius))


def test_the_simulator_and_the_command_load_without_torch():
    code = "import sys, isostain.training.batches, isostain.training.__main__; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("source", SOURCE_SHARES)
def test_every_source_takes_every_marker_and_a_seed_fixes_the_result(sets, source):
    for number, marker in enumerate(list(LATE_MARKER_SHARES) * 3):
        crop = simulate(sets, source, marker, Chance(number))
        assert crop.pixels.shape == (CROP, CROP, 3) and crop.pixels.dtype == np.uint8
        assert marker in ("membrane", "lymphocyte") or not crop.membrane.any()
        pair = training_pair(crop)
        assert all(np.isfinite(array).all() for array in pair)
        assert pair.maps.min() >= 0 and pair.maps.max() <= 1.001
    assert np.array_equal(crop.pixels, simulate(sets, source, marker, Chance(number)).pixels)
    assert not np.array_equal(crop.pixels, simulate(sets, source, marker, Chance(number + 1)).pixels)


def test_no_patient_is_on_both_sides_of_the_split(sets):
    training, validation = split_by_patient(sets)
    assert set(validation) == {"brca-m2c", "tnbc"}
    for name, fields in validation.items():
        assert len(fields) == 2 and len(training[name]) == 4
        assert not {field.patient for field in fields} & {field.patient for field in training[name]}


@pytest.mark.parametrize("lost", ["tnbc", "tnbc/patient0_0.mask.png", "brca-m2c/patient0_0.csv"])
def test_an_incomplete_set_is_refused_by_name(set_folder, tmp_path, lost):
    folder = shutil.copytree(set_folder, tmp_path / "sets")
    (folder / lost).rename(tmp_path / "elsewhere")
    with pytest.raises(IsostainError, match=lost):
        read_sets(folder)


def test_touching_nuclei_are_cut_at_their_waist_and_a_long_one_is_not():
    mask = np.zeros((80, 80), np.uint8)
    cv2.circle(mask, (20, 20), 8, 1, -1)
    cv2.circle(mask, (34, 20), 8, 1, -1)
    cv2.ellipse(mask, (40, 55), (20, 5), 0, 0, 360, 1, -1)
    labels, unsure = split_clumps(mask > 0)
    nuclei = shapes_of_labels(labels)
    np.testing.assert_allclose(nuclei.centres, [(20.5, 20.5), (20.5, 34.5), (55.5, 40.5)], atol=0.7)
    assert nuclei.rays[2, 0] > 3 * nuclei.rays[2, 6] and not unsure.any()


def test_outlines_follow_the_image_through_turns_mirrors_and_zooms(sets):
    for seed in range(12):
        crop = cut_field(sets["tnbc"][0], Chance(seed))
        dark = crop.density[..., 0] > 0.25
        inside = nucleus_maps(crop.nuclei).depth > 0
        assert (dark & inside).sum() / (dark | inside).sum() > 0.8


def test_a_wall_lies_halfway_between_cells_and_an_edge_at_their_reach():
    cells = cell_maps(discs([(80.5, 60.5), (80.5, 84.5)], 6), np.full(2, 10), np.zeros((2, CROP, CROP), np.float32))
    np.testing.assert_allclose(cells.to_wall[80, 70:75], [2, 1, 0, 1, 2], atol=0.01)
    np.testing.assert_allclose(cells.to_edge[80, 43:46], [-1, 0, 1], atol=0.01)
    assert cells.owner[80, [71, 73, 5]].tolist() == [0, 1, -1]


def test_later_nuclei_give_way_to_those_that_they_overlap():
    nuclei = discs([(0, 0), (0, 9), (0, 18)], 5)
    assert spaced(nuclei, 1).tolist() == [True, False, True]
    assert spaced(nuclei, 1, fixed=2).tolist() == [True, True, False]


def test_nuclear_stain_lies_in_nuclei_and_says_nothing_of_their_class(sets):
    stained = [[], [], []]
    for seed in range(150):
        chance = Chance(seed)
        marked = markers.nuclear_marker(real_scene(sets["brca-m2c"][seed % 6], chance), chance)
        nuclei = marked.scene.nuclei[marked.scene.nuclei.near_crop(0)]
        assert marked.chromogen[marked.scene.maps.depth < -4].sum() <= 0.1 * marked.chromogen.sum()
        for kind, amount in zip(nuclei.classes, nuclei.read(marked.chromogen), strict=True):
            stained[kind].append(amount > 0.2)
    shares = [np.mean(each) for each in stained]
    assert min(shares) > 0.2 and np.ptp(shares) < 0.07


def test_the_membrane_label_lies_on_a_ridge_of_stain():
    labelled = 0
    for seed in range(30):
        chance = Chance(seed)
        marked = markers.membrane_marker(flat_scene(chance), chance)
        if (line := marked.membrane > 0.9).sum() > 100:
            labelled += 1
            assert (marked.chromogen - cv2.blur(marked.chromogen, (9, 9)))[line].mean() > 0.005
    assert labelled > 10


@pytest.mark.parametrize("way", range(8))
def test_the_rays_of_a_turned_pair_are_those_of_its_turned_nucleus(way):
    nuclei = StarShapes.of(np.array([[60.0, 100.0]]), ovals(np.array([10.0]), np.array([3.0]), np.array([0.4])))
    nuclei.rays[0, :5] *= 1.3
    maps = nucleus_maps(nuclei)
    pixels = np.where(maps.depth > 0, 50, 240).astype(np.uint8)[..., None].repeat(3, axis=2)
    crop = SimulatedCrop(pixels, np.full(3, 240), nuclei, maps, *np.zeros((2, CROP, CROP), np.float32))
    pair = turned(training_pair(crop), way)
    rays = pair.rays.reshape(-1, len(RAY_STEPS))[pair.ray_weights.argmax()]
    centre = 2 * (np.argwhere(pair.maps[..., 0] > 0.85).mean(axis=0) + 0.5)
    drawn = nucleus_maps(StarShapes.of(centre[None], rays[None])).depth > 0
    dark = pair.image[..., 0] > 0.5
    assert (drawn & dark).sum() / (drawn | dark).sum() > 0.93


def test_a_batch_does_not_depend_on_the_steps_before_it(sets):
    source = BatchSource(sets, seed=3)
    source.batch(0)
    after = source.batch(53)
    assert len(after.image) == BATCH_SIZE
    assert all(map(np.array_equal, after, BatchSource(sets, seed=3).batch(53)))


def test_each_stage_warms_up_and_ends_at_rest():
    plan = TrainingPlan()
    paces = np.array([plan.pace(step) for step in range(plan.stops[-1])])
    assert plan.stops[0] == plan.outlining_steps and plan.stops[-1] == plan.steps + plan.class_steps
    for stage in np.split(paces, [plan.outlining_steps, plan.steps]):
        assert stage.max() == 1 and stage.min() > 0 and max(stage[0], stage[-1]) <= 0.01


def test_a_run_may_change_its_length_until_its_rate_falls():
    plan = TrainingPlan(steps=20_000)
    assert plan.starts_as(plan.replace(steps=40_000), 7000)
    assert not plan.starts_as(plan.replace(steps=40_000), 9000)
    assert not plan.starts_as(plan.replace(seed=1), 2000)

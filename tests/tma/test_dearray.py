import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from drawn_arrays import write_array
from synthetic import DATA, WHITE, needs_data, paint, tissue, write_pyramid

import isostain as iso
from isostain.tma.grid import Grid


def assert_found(grid, truth, within=5):
    found = {(core.row, core.column): (core.y, core.x) for core in grid.cores if not core.missing}
    assert found.keys() == truth.keys()
    assert max(np.hypot(*(truth[place] - found[place])) for place in truth) < within


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"angle": 25},
        {"angle": -12, "shear": 0.15},
        {"pitch": 36, "jitter": 0},
        {"pitch": 39, "jitter": 3},
        {"dark": 0.03},
        {"dark": 0.8},
        {"radius": 5, "pitch": 14, "jitter": 1},
        {"radius": 110, "pitch": 270, "shape": (2, 3), "jitter": 10},
        {"shape": (1, 5)},
        {"shape": (5, 1)},
        {"shape": (2, 2)},
        {"gaps": [(2, column) for column in range(8)] + [(0, 0), (4, 4)]},
        {"gaps": [(row, column) for row in range(6) for column in (3, 4)]},
    ],
    ids=str,
)
def test_every_core_gets_its_row_and_column(draw, layout):
    image, truth = draw(**layout)
    grid = iso.find_cores(image)
    assert_found(grid, truth, within=max(5, layout.get("radius", 0) / 10))
    assert len(grid.cores) == np.prod(layout.get("shape", (6, 8)))
    assert 1 <= grid.table.radius.median() / layout.get("radius", 18) < 1.3


def test_a_sector_that_is_off_the_pitch_stays_in_one_piece(draw):
    image, _ = draw((5, 4), extra=[(row + 0.3, column + 4.5) for row in range(5) for column in range(4)])
    found = iso.find_cores(image).table.query("not missing")
    assert found.groupby("column").size().tolist() == [5] * 8
    assert found.groupby("row").size().tolist() == [8] * 5


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("height", [0.87, 1])
def test_a_staggered_array_has_straight_rows_and_columns(draw, height, turned):
    places = {(row, column): (row * height, column + row % 2 / 2) for row, column in np.ndindex(6, 8)}
    del places[2, 3]
    image, centres = draw((0, 0), extra=places.values(), pitch=56, jitter=2, angle=4)
    truth = {place: centres[at] for place, at in places.items()}
    if turned:
        image = image.swapaxes(0, 1)
        truth = {place[::-1]: centre[::-1] for place, centre in truth.items()}
    grid = iso.find_cores(image)
    assert_found(grid, truth)
    assert len(grid.cores) == 48


@pytest.mark.parametrize("radii", [(29, 18), (14, 28)], ids=str)
def test_cores_of_two_sizes_are_all_found_whole(draw, radii):
    left, right = (draw(radius=radius, pitch=76) for radius in radii)
    grid = iso.find_cores(np.hstack([left[0][:, :268], right[0][:, 268:]]))
    assert_found(grid, right[1])
    assert (grid.table.radius / np.where(grid.table.column < 2, *radii)).between(1, 1.25).all()


def test_thick_dust_is_neither_cores_nor_fragments(draw):
    image, truth = draw(gaps=[(row, column) for row, column in np.ndindex(6, 8) if (row * 3 + column) % 4 == 1])
    dust = np.zeros(image.shape[:2], np.float32)
    for y, x in np.random.default_rng(0).integers(0, 550, (1200, 2)).tolist():
        cv2.circle(dust, (x, y), 1, 0.12, -1)
    assert_found(iso.find_cores(np.rint(image * (1 - dust[..., None])).astype(np.uint8)), truth)


def test_the_nuclei_of_pale_cores_are_not_dust(tmp_path):
    assert iso.find_cores(write_array(tmp_path / "a.tif")).table.missing.tolist() == [False] * 6 + [True, False]


def test_marker_cores_are_found_and_bring_no_missing_cores(draw):
    table = iso.find_cores(draw(extra=[(0.2, 10.3), (1.2, 10.3)])[0]).table
    assert (len(table), table.missing.sum()) == (50, 0)


def test_dirt_is_not_a_core_and_a_fragment_is(draw):
    image, truth = draw(gaps=[(1, 1), (3, 5)])
    y, x = truth[2, 2]
    image[y - 20 : y + 20, x - 20 : x + 6] = WHITE
    smudge = cv2.circle(np.zeros(image.shape[:2], np.float32), (150, 150), 11, 0.12, -1)
    image = (image * (1 - cv2.GaussianBlur(smudge, (0, 0), 7))[..., None]).astype(np.uint8)
    for y, x in np.random.default_rng(0).integers(0, 440, (60, 2)).tolist():
        cv2.circle(image, (x, y), 1, (60, 60, 60), -1)
    cv2.line(image, (0, 40), (549, 55), (120, 120, 120), 6)
    cv2.line(image, (0, 420), (549, 420), (90, 90, 90), 28)
    image[:, :30] = 0
    assert_found(iso.find_cores(image), truth, within=13)


def test_small_cores_on_a_large_pyramid(draw, tmp_path):
    image, truth = draw(radius=20, pitch=54)
    slide = np.full((2000, 6000, 3), WHITE, np.uint8)
    slide[700 : 700 + image.shape[0], 3000 : 3000 + image.shape[1]] = image
    path = write_pyramid(tmp_path / "array.tif", slide, mpp=15)
    truth = {place: np.add(point, (700, 3000)) for place, point in truth.items()}
    assert_found(iso.find_cores(path), truth)
    assert_found(iso.find_cores(path, diameter=600), truth)


def scattered():
    amount, points = np.zeros((800, 800), np.float32), []
    for point in np.random.default_rng(1).integers(30, 770, (70, 2)):
        if all(np.hypot(*(point - other)) > 40 for other in points):
            points.append(point)
            cv2.circle(amount, point.tolist(), 16, 0.3, -1)
    return paint(np.dstack([amount, amount]))


def test_what_is_no_array_is_refused(draw):
    blank = paint(np.zeros((300, 300, 2)))
    for image in (blank, blank[:1, :1], blank[:3], tissue(), draw((1, 1), radius=45)[0], scattered()):
        with pytest.raises(iso.IsostainError, match="No tissue microarray"):
            iso.find_cores(image)


def test_a_diameter_needs_a_pixel_size(draw):
    with pytest.raises(iso.IsostainError, match="Give mpp"):
        iso.find_cores(draw()[0], diameter=600)
    with pytest.raises(iso.IsostainError, match="diameter"):
        iso.find_cores(draw()[0], mpp=16, diameter=0.6)


def test_edits_survive_saving_and_finding_again(draw, tmp_path):
    image, _ = draw(gaps=[(3, 3)])
    grid = iso.find_cores(image).set_case("C2", "007").move("A1", y=60, x=60).delete("B2").rename("E5", "liver")
    grid = grid.mark("F1", missing=True).mark("F2", excluded=True).add(100, 550).insert_row(0).insert_row(3)
    saved = Grid.load(grid.save(tmp_path / "grid.json"))
    assert iso.find_cores(image, previous=saved) == grid
    with pytest.raises(iso.IsostainError, match="another size"):
        iso.find_cores(image[:-5], previous=saved)


def test_finding_again_fills_a_missing_core_and_keeps_its_case(draw):
    image, truth = draw()
    hidden, (y, x) = image.copy(), truth[2, 2]
    hidden[y - 21 : y + 21, x - 21 : x + 21] = WHITE
    first = iso.find_cores(hidden).set_case("C3", "12")
    again = iso.find_cores(image, previous=first).core("C3")
    assert (first.core("C3").missing, again.missing, again.case) == (True, False, "12")


@needs_data
@pytest.mark.parametrize("change", [{}, {"scale": 0.6, "angle": 100, "mirror": True, "gain": 0.6}], ids=str)
def test_real_arrays(change):
    core_f1 = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/accuracy_tma.py"))["core_f1"]
    scores = [core_f1(path, **change) for path in (DATA / "tma-overviews").glob("*.png")]
    assert np.mean(scores) >= 0.98
    assert min(scores) >= 0.94

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import DATA, needs_data

from isostain import IsostainError
from isostain.tma.grid import Core, Grid
from isostain.tma.maps import Placement, apply_map, fit_map, fitting_orientations, read_map

CASES = ["007", "12", "13", "14", "", "16"]


@pytest.fixture
def written(tmp_path):
    def written(text, name="map.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_map(tmp_path / name, **options)

    return written


@pytest.mark.parametrize(
    "text",
    [
        "007,12,13\n14,,16\n",
        "\ufeff007;12;13;\r\n14;-;16;\r\n;;;\r\n",
        "\t1\t2\t3\nA\t007\t12\t13\nB\t14\t\t16\n",
        "Block 4, breast\n\nTMA,A,B,C,\n1,007,12,13,recut\n2,14,x,16,\nchecked\n",
        "A,B,C\n007,12,13\n14,,16\n",
        "A,007,12,13\nB,14,,16\n",
        "Block 4,,,\n,,,\n,007,12,13\n,14,,16\n\nMade in March\n",
        "Core,Case ID\nA-1,007\na2,12\nA03,13\nB1,14\nB3,16\n",
        "Study\nROW ;Col;Patient_ID\nA;1;007\nA;2;12\nA;3;13\n\nB;1;14\nB;3;16\nend of the list\n",
    ],
)
def test_forms_of_one_map(make_grid, written, text):
    assert apply_map(make_grid((2, 3)), written(text)).table.case.tolist() == CASES


def test_numbered_cases_are_not_headings(make_grid, written):
    assert apply_map(make_grid((2, 3)), written("1,2,3\n2,5,6")).table.case.tolist() == list("123256")


def test_a_tissue_type_has_one_spelling(written):
    assert [each.tissue for each in written("core,organ\nA1,Liver\nA2,liver").entries] == ["Liver", "Liver"]


def test_tissue_types_leave_cases_alone(make_grid, written):
    grid = apply_map(make_grid((1, 2)).set_case("A1", "7"), written("liver,tonsil", holds="tissue"))
    assert grid.table[["case", "tissue"]].values.tolist() == [["7", "liver"], ["", "tonsil"]]


@pytest.mark.parametrize(
    ("orientation", "turn"),
    [
        ("flipped left-right", np.fliplr),
        ("flipped top-bottom", np.flipud),
        ("turned 180°", lambda cells: np.rot90(cells, 2)),
        ("turned clockwise", lambda cells: np.rot90(cells, -1)),
        ("turned anticlockwise", np.rot90),
        ("transposed", np.transpose),
        ("transposed and turned 180°", lambda cells: np.rot90(cells.T, 2)),
    ],
)
def test_orientations(make_grid, written, orientation, turn):
    wanted = turn(np.reshape(CASES, (2, 3)))
    grid = apply_map(make_grid(wanted.shape), written("007,12,13\n14,,16"), Placement(orientation=orientation))
    assert grid.table.case.tolist() == wanted.ravel().tolist()


def test_a_mismatch_is_named_and_can_be_settled(make_grid, written):
    case_map, grid = written("11,12,13\n21,22,23\n31,32,33"), make_grid((2, 3))
    with pytest.raises(IsostainError, match="map has 3 rows × 3 columns, but the slide has 2 rows × 3 columns"):
        apply_map(grid, case_map)
    assert apply_map(grid.insert_row(0), case_map).core("B1").case == "21"
    assert apply_map(make_grid((4, 4)), case_map, Placement(first_core="B2")).core("C2").case == "21"
    assert "31, 32 and 33" in fit_map(grid, case_map, Placement(partial=True)).notes[0]


def test_a_map_that_fits_better_flipped_is_refused(make_grid, written):
    grid, case_map = make_grid((3, 4), [(2, 0), (2, 1), (1, 0)]), written("5,6,7,8\n9,10,11,\n12,13,,")
    assert next(iter(fitting_orientations(grid, case_map).items())) == ("flipped left-right", 0)
    with pytest.raises(IsostainError, match="better if flipped left-right"):
        apply_map(grid, case_map)


def test_gaps_between_sectors(make_grid, written):
    grid = make_grid((3, 3), [(1, 0), (1, 1), (1, 2)])
    assert apply_map(grid, written("5,6,7\n\n\n8,9,10")).core("C1").case == "8"
    assert fit_map(grid, written("5,6,7\n8,9,10")).problems
    assert apply_map(grid, written("5,6,7\n8,9,10"), Placement(close_gaps=True)).core("C1").case == "8"
    assert "row 2 has cores" in fit_map(make_grid((3, 3)), written("5,6,7\n\n8,9,10")).problems[0]


def test_marker_cores_need_not_be_on_the_map(make_grid, written):
    fit = fit_map(make_grid((2, 3)).add(100, -200), written("007,12,13\n14,15,16"))
    assert (fit.problems, fit.unlabelled, fit.grid.core("A4").case) == ([], ["A1"], "007")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("core,case\nA1,1\nC1,2", "slide lacks: C1"),
        ("core,case\nA1,1\nA3,2", "1 rows × 3 columns"),
        ("core,case\nA1,1\nA01,2", "line 3 repeats"),
        ("row,column,case\n1,,5", "line 2 lacks"),
        ("row,column,case\n1,1.5,5", "not a column"),
        ("row,column,age\n1,1,5", "lacks a column"),
        ("-,-\n-,-", "no case ID"),
        ("1.23E+11,12,13\n14,15,16", "1.23E.11, which a spreadsheet"),
        ("#REF!,12,13\n14,15,16", "#REF!, which a spreadsheet"),
    ],
)
def test_bad_maps(make_grid, written, text, message):
    with pytest.raises(IsostainError, match=message):
        apply_map(make_grid((2, 3)), written(text))


@needs_data
def test_a_laboratorys_workbook(make_grid):
    case_map = read_map(DATA / "tma-maps/example_er.xlsx").translated(DATA / "tma-maps/example_metadata.xlsx")
    grid = apply_map(
        make_grid((7, 11), [place for place in np.ndindex(7, 11) if place[0] == 3 or place[1] == 5]),
        case_map,
        Placement(partial=True),
    )
    assert [grid.core(name).case for name in ("A1", "B7", "G5")] == ["pt1.tma1", "pt9.tma1", "pt14.tma1"]


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("\t12\t13\n\t15\t16", ["", "12", "13", "", "15", "16"]),  # the first column of cores has no IDs
        ("11\t12\t\n14\t15\t", ["11", "12", "", "14", "15", ""]),
        ("\t007\t12\t13\n\t14\t\t16", CASES),  # it is a column of headings that was left blank
        ("\t7\t8\t9\nE\t007\t12\t13\nF\t14\t\t16", CASES),
        ("\t7\t8\t9\n11\t007\t12\t13\n12\t14\t\t16", CASES),
        ("007\t12.0\t\uff11\uff13\n14.0\tNaN\t16.0", CASES),
        ("7.0\t7.1\t7.10\n8\t9\t5", ["7.0", "7.1", "7.10", "8", "9", "5"]),
        ("D\tE\tF\n007\t12\t13\n14\t\t16", CASES),
        ("\tI\tII\tIII\n0.8 mm\t007\t12\t13\n1.6 mm\t14\t\t16", CASES),
        ("11\t12\t13\n14\t15\t16", ["11", "12", "13", "14", "15", "16"]),
        ("11\t12\t13\nliver\ttonsil\tliver", ["11", "12", "13", "liver", "tonsil", "liver"]),
        ("7\t8\t9\nP1\tP2\tP3\nP4\tP5\tP6", ["P1", "P2", "P3", "P4", "P5", "P6"]),
    ],
)
def test_a_qpmap_is_read_by_position_with_any_headings(make_grid, tmp_path, text, cases):
    (tmp_path / "a.qpmap").write_text(text)
    assert apply_map(make_grid((2, 3)), read_map(tmp_path / "a.qpmap")).table.case.tolist() == cases


CELLS = st.sampled_from(["", "", "A", "B", "1", "2", "3", "007", "row", "column", "case", "core", "A1", "a b:", '"'])


@settings(max_examples=80)
@given(st.lists(st.lists(CELLS, max_size=4), max_size=4), st.sampled_from(["a.qpmap", "a.csv"]))
def test_any_sheet_gives_a_map_or_a_clear_refusal(tmp_path_factory, rows, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("\n".join("\t".join(row) for row in rows))
    cores = [Core(id=n, row=n // 3, column=n % 3, y=n // 3 * 99, x=n % 3 * 99, radius=30) for n in range(6)]
    with contextlib.suppress(IsostainError):
        cases = apply_map(Grid(cores=cores), read_map(path)).table.case
        assert all(word in path.read_text() for case in cases for word in case.split())

import datetime

import pytest
from openpyxl import Workbook

from isostain import IsostainError
from isostain.base import sheets
from isostain.base.sheets import number, only_sheet, read_sheets, read_table, yes_no


def written(folder, text, name="sheet.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("slide,control,mpp\n007,yes,0.25\n", 2),
        ("\ufeffKi67, a study;;\r\n;;\r\nSlide ;CONTROL;M.P.P;\r\n007;Yes;0,25;\r\n;;\r\n", 4),
        ("\tmpp\tFile name\tcontrol\r\r\t0,25\t007\u00a0\tx", 3),
        ('sep=;\nslide;control;mpp\n"007";TRUE;0,25', 3),
        ('slide, control, mpp, note\n007, 1, "0,25", a;b\nslide, control, mpp, note', 2),
    ],
)
def test_forms_of_one_table(tmp_path, text, line):
    table = read_table(written(tmp_path, text), {"slide": ["filename"], "control": []}, ["mpp", "case"])
    (row,) = table.rows
    assert (row["slide"], row.yes_no("control"), row.number("mpp"), row["case"]) == ("007", True, 0.25, "")
    assert (row.line, table.columns) == (line, ("slide", "control", "mpp"))


def test_other_columns_can_be_kept(tmp_path):
    (row,) = read_table(written(tmp_path, "Core,Reader 1\nA1,2"), ["core"], others=True).rows
    assert row.cells == {"core": "A1", "Reader 1": "2"}


def test_workbooks(tmp_path):
    book, path = Workbook(), tmp_path / "book.xlsx"
    book.active.append(["notes"])
    sheet = book.create_sheet("Cases")
    sheet.append(["case", "b", "c", "d"])
    sheet.append([12.0, 7, 0.25, datetime.datetime(2024, 2, 1)])
    sheet.append(["007", None, 0.1 + 0.2])
    sheet["B2"].number_format, sheet["C2"].number_format = "000", "0%"
    sheet.merge_cells("A3:B3")
    book.save(path)
    assert read_sheets(path, "cases")[0].rows[1:] == [["12", "007", "25%", "2024-02-01"], ["007", "007", "0.3", ""]]
    assert read_table(path, ["case"]).rows[0].where == "book.xlsx (Cases), line 2"
    with pytest.raises(IsostainError, match="'Sheet', 'Cases'"):
        only_sheet(read_sheets(path), path)
    with pytest.raises(IsostainError, match="no worksheet"):
        read_sheets(path, "other")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", " \n,\n", "empty"),
        ("a.csv", "slide,other\n1,2", "no column batch"),
        ("a.csv", "slide,batch,Batch\n1,2,3", "two columns batch"),
        ("a.csv", 'slide,batch\n"1,2\n3,4\n', "never closed"),
        ("a.csv", "slide,batch\n" + "1,2\n" * sheets.MOST_ROWS, "limit"),
        ("a.xlsx", "slide,batch", "not an XLSX"),
        ("a.xls", "slide,batch", "Save it as"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(tmp_path, name, text, message):
    with pytest.raises(IsostainError, match=message):
        read_table(written(tmp_path, text, name), ["slide", "batch"])


def test_numbers_and_answers():
    assert [number(text, "") for text in ("0,250", "−1.5", "25 %", "1e-3", "NA", "")] == [
        0.25,
        -1.5,
        25,
        1e-3,
        None,
        None,
    ]
    for text in ("1,234", "1.234,5", "inf", "0.25 mm"):
        with pytest.raises(IsostainError, match="line 4"):
            number(text, "line 4")
    with pytest.raises(IsostainError, match="neither"):
        yes_no("perhaps", "line 4")

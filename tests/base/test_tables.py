import numpy as np
import openpyxl
import pandas as pd
import pytest

import isostain as iso

TABLE = pd.DataFrame(
    {"case": ["=1+1", "007", "<b>µ\x01"], "li": [1234.5, np.nan, -0.25], "blurred": [True, False, None]}
)


def test_csv_has_decimal_points_and_no_formulas(tmp_path):
    text = iso.write_table(TABLE, tmp_path / "a.csv").read_text("utf-8-sig")
    assert text.splitlines()[:3] == ["case,li,blurred", "'=1+1,1234.5,True", "007,,False"]
    assert ",-0.25," in text


def test_workbook_text_stays_text(tmp_path):
    sheet = openpyxl.load_workbook(iso.write_table({"one": TABLE, "two": TABLE}, tmp_path / "a.xlsx"))["two"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [("=1+1", "s"), ("007", "s"), ("<b>µ ", "s")]
    assert [cell.value for cell in sheet["B"][1:]] == [1234.5, None, -0.25]
    with pytest.raises(iso.IsostainError, match="already exists"):
        iso.write_table(TABLE, tmp_path / "a.xlsx")

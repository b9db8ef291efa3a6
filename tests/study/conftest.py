import pytest
from synthetic import amounts, other_batch, paint, write_pyramid


@pytest.fixture
def folder(tmp_path):
    """Two batches, each with a control and one patient's slide, and the sheet that lists them."""
    folder = tmp_path / "slides"
    folder.mkdir()
    images = {
        "a control": paint(amounts(600)),
        "Smith-1": paint(amounts(600, 0.1, seed=2)),
        "b control": other_batch(amounts(600)[::-1], (0.7, 1.4)),
        "Müller-2": other_batch(amounts(600, 0.1, seed=2), (0.7, 1.4)),
    }
    for name, image in images.items():
        write_pyramid(folder / f"{name}.tif", image)
    rows = ["slide,batch,control,case", "a control.tif,lot A,yes,", "Smith-1.tif,lot A,,=1+1"]
    rows += ["b control.tif,lot B,yes,", "Müller-2.tif,lot B,,<b>case"]
    (folder / "sheet.csv").write_text("\n".join(rows), "utf-8")
    return folder

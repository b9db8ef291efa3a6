"""Views saved as figures, and the labels on them."""

import numpy as np
import pytest
from PIL import Image

import isostain as iso
from isostain.gui.figures import _legend_of


def bar_length(figure, canvas_height):
    """The longest run of black pixels on the white plate in the canvas's bottom left corner."""
    rows = figure[canvas_height - 12 : canvas_height]
    plate = np.flatnonzero((rows[-1] != 255).any(axis=1))[0]
    return (rows[:, :plate] == 0).all(axis=2).sum(axis=1).max()


@pytest.mark.parametrize(("mpp", "per_pixel"), [(0.25, 0.25), (None, 1)])
def test_the_scale_bar_is_as_long_as_it_says(viewer, tmp_path, mpp, per_pixel):
    pixels = np.full((900, 900, 3), 200, np.uint8)
    pixels[:, 350:550] = (0, 0, 255)
    Image.fromarray(pixels).save(tmp_path / "band.png")
    iso.show(iso.open_slide(tmp_path / "band.png", mpp=mpp), viewer)
    canvas = viewer.screenshot(canvas_only=True)
    viewer.scene.camera.zoom = viewer.canvas.size[1] / (850 * per_pixel)  # 30 % of this is just over the band's width
    figure = np.asarray(Image.open(iso.save_view(tmp_path / "view.png", viewer)))
    band = (figure[len(figure) // 2] == (0, 0, 255)).all(axis=1).sum()
    assert figure.shape == (*canvas.shape[:2], 3)
    assert bar_length(figure, len(canvas)) == pytest.approx(band, abs=2)
    with pytest.raises(iso.IsostainError, match="overwrite the input"):
        iso.save_view(tmp_path / "band.png", viewer, overwrite=True)
    with pytest.raises(iso.IsostainError, match="already exists"):
        iso.save_view(tmp_path / "view.png", viewer)


def test_a_figure_has_the_legend_of_what_is_visible_and_a_hot_spot_says_what_it_is(viewer, tmp_path, monkeypatch):
    monkeypatch.setattr("isostain.gui.reader._samples_folder", lambda: tmp_path)
    with pytest.raises(iso.IsostainError, match="Nothing is in view"):
        iso.save_view(tmp_path / "view.png", viewer)
    slide = viewer.open_sample("napari-isostain", "ki67-cases")[-1]
    scores = iso.score_nuclei(iso.find_nuclei(slide), "Ki67")
    nuclei = iso.show(scores, viewer)
    spots = viewer.layers["case-03_a hot spots"]
    (row,) = scores.table.itertuples()
    assert spots.text.values.tolist() == [f"overall {row.percent_positive:.1f} %\nhot spot {row.hot_spot:.1f} %"]
    assert spots.text.visible and dict(_legend_of(nuclei)[1])["strong"] == (210, 20, 30)
    height = len(viewer.screenshot(canvas_only=True))
    legend = np.asarray(Image.open(iso.save_view(tmp_path / "view.png", viewer)))[height:]
    assert all((legend == colour).all(axis=2).sum() > 50 for colour in [(210, 20, 30), (0, 200, 83)])
    assert iso.save_view(tmp_path / "view.pdf", viewer).read_bytes().startswith(b"%PDF")
    viewer.scene.camera.zoom /= 30
    assert not spots.text.visible
    nuclei.visible = spots.visible = False
    assert Image.open(iso.save_view(tmp_path / "bare.jpg", viewer)).height == height

"""`show`, for slides, studies and every kind of result."""

from pathlib import Path

import napari

from ..slides.sources import as_slide, is_array
from .layers import guard_removals, offer_console, unwrapped
from .views.results import check_showable, show_result


def show(result: object, viewer: "napari.Viewer | None" = None) -> "napari.layers.Layer":
    """Add a result to napari and return its main layer.

    A layer that an earlier call added under the same name gets the new data; rename it to keep it.

    Parameters
    ----------
    result : source, Study or result
        A slide, a path or an RGB array, a study, or any result with something to see.
    viewer : napari.Viewer, optional
        By default the current viewer, or else a new one.

    Returns
    -------
    napari.layers.Layer
        The slide's Image layer, or the main layer of a result.

    Examples
    --------
    >>> layer = iso.show("Ki67/case-02_a.ome.tif")
    >>> mask = iso.show(iso.score_area(layer))
    """
    if isinstance(result, str | Path) or is_array(result):
        result = as_slide(result)  # type: ignore[arg-type]
    is_study = type(result).__name__ == "Study"
    if not is_study:
        check_showable(result)
    viewer = unwrapped(viewer or napari.current_viewer() or napari.Viewer())
    offer_console(viewer)
    guard_removals(viewer)
    if is_study:
        from .views.study import show_study

        return show_study(result, viewer)  # type: ignore[arg-type]
    return show_result(result, viewer)

"""Finding, measuring and grading the nuclei of a slide."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import shapely

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..learning.cell_network import CellNetwork
from ..learning.cell_types import tumour_of
from ..slides.level import Window
from ..slides.region_sources import RegionsLike, as_regions
from ..slides.runner import THREADS, run_tiles
from ..slides.scaled import known_mpp
from ..slides.sources import Source, as_slide
from ..stains.measuring import ready_to_score
from ..stains.profile import Profile
from ..stains.tissue import TissueTile, UsableTissue
from .nuclei.bodies import (
    WHOLE_CELL_TILE,
    bodies_in,
    check_fine_enough,
    patch_with_neighbours,
    shows_membranes,
    under_cell_stain,
)
from .nuclei.built_in import built_in_detector
from .nuclei.compartments import in_compartment
from .nuclei.detectors import ClassifyingDetector, Detection, Detector, PatchNuclei, as_detection, checked_nuclei
from .nuclei.found import MEASURES, GradingLike, Nuclei, as_grading_rule
from .nuclei.function_detector import FunctionDetector, Segmenter
from .nuclei.gathering import UNKNOWN, TileNuclei, gathered
from .nuclei.grading import Compartment
from .nuclei.network import NetworkDetector
from .nuclei.outlines import Outlines, areas_of
from .nuclei.patches import TILE, Patch, PatchCutter
from .nuclei.sources import ImportedNuclei, Segmentation, import_nuclei
from .presets import MarkerPreset, as_preset
from .taught.model import NucleusModel

# A larger tile spends less on its halo, but each thread holds one in memory.
NUCLEUS_TILE = 1536 if THREADS <= 4 else TILE

DetectorLike: TypeAlias = Detector | Segmenter | PathLike


def find_nuclei(
    source: Source,
    regions: RegionsLike | None = None,
    mpp: float | None = None,
    profile: Profile | None = None,
    model: DetectorLike | None = None,
    *,
    settings: Detection | Mapping[str, object] | None = None,
    grading: GradingLike | None = None,
    segmentation: Segmentation | None = None,
    compartment: Compartment | None = None,
    marker: str | MarkerPreset | None = None,
    tile: int | None = None,
) -> Nuclei:
    """Find and outline the nuclei, measure their stains, and grade them.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    regions : regions, optional
        All the tissue by default. A nucleus belongs to the regions that hold its centre.
    mpp : float, optional
        µm per pixel, where the source does not state it.
    profile : Profile, optional
        By default the profile that the slide was normalised to, or else its own. With an H&E profile the nuclei are
        counted and classed, and all have grade 0.
    model : NucleusModel, Detector, function or path, optional
        Finds the nuclei in place of the built-in detector: a model from `train_nuclei` or its file, an ONNX file, a
        function from an RGB image at 0.5 µm per pixel to an image of labels, or any `Detector`.
    settings : Detection or dict, optional
        For the built-in detectors and an ONNX file. A taught model keeps the settings that it was taught with.
    grading : Grading, dict, three DAB thresholds or a grader, optional
        How each cell is called negative, weak, moderate or strong. Thresholds are in log10 SDA.
    segmentation : Labels layer, array of labels or GeoJSON file, optional
        Nuclei from another tool, to be measured in place of ours. A model then only gives the classes.
    compartment : {"nucleus", "cytoplasm", "membrane"}, optional
        Where DAB is graded: by default in the nucleus, or where the marker stains. For the cytoplasm and the
        membrane each nucleus is given a cell body, and all three parts are measured.
    marker : str or MarkerPreset, optional
        A name such as "CD8" or "PD-L1 (22C3)". Its preset gives the compartment and the grading, unless you do.
    tile : int, optional
        The side of a tile in working pixels. It changes the memory and the time, never the nuclei.

    Returns
    -------
    Nuclei
        The outline, stain, grade and class of each nucleus.

    Examples
    --------
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif")
    >>> positive = nuclei.table.query("grade > 0")
    >>> scores = iso.score_nuclei(nuclei, marker="Ki67")
    """
    if tile is not None and not 64 <= tile <= 8192:
        raise IsostainError(f"A tile of {tile} px cannot be used. Give 64 to 8192.")
    slide = as_slide(source, mpp)
    mpp = known_mpp(slide, "Finding nuclei")
    preset = as_preset("" if marker is None else marker)
    compartment = preset.replace(compartment=compartment or preset.compartment).compartment
    if compartment == "membrane":
        check_fine_enough(mpp, slide.name)
    rule = as_grading_rule(preset.grading if grading is None else grading)
    detector = as_detector(model, as_detection(settings))
    # The network shows nuclei and membranes at once. After any other detector it makes a pass of its own.
    in_one_pass = compartment != "nucleus" and segmentation is None and shows_membranes(detector)
    tile = tile or (WHOLE_CELL_TILE if in_one_pass else NUCLEUS_TILE)
    slide, profile = ready_to_score(slide, profile, chromogen=compartment != "nucleus")
    tissue = UsableTissue(slide, as_regions(regions, slide))
    cutter = PatchCutter.of(slide, profile, detector.mpp, detector.halo)
    # A model of 0.2.0 keeps the scores that it gave.
    of_older_model = isinstance(detector, NucleusModel) and detector.network is None
    black_is_dab = profile.stain_set.has_chromogen and not of_older_model
    if segmentation is None:
        windows = [_needed(each, cutter) for each in tissue.tiles(cutter.level, tile)]
        work = partial(_whole_cells_in if in_one_pass else _nuclei_in, cutter, detector, black_is_dab)
        classes = detector.classes
        classed_by_network = model is None and bool(classes)
        found_by = detector.title
    else:
        imported = import_nuclei(segmentation, slide, mpp)
        windows = cutter.occupied(imported.outlines, tile)
        if len(imported.outlines) and not windows:
            raise IsostainError(
                f"None of the nuclei in {imported.name} lies on {slide.name}. Choose the matching slide."
            )
        classifier = _classifier_of(imported, detector, chosen=model is not None)
        work = partial(_imported_in, cutter, classifier, imported, black_is_dab)
        classes = classifier.classes if classifier else imported.classes
        classed_by_network = model is None if classifier else imported.classed_by_network
        found_by = imported.name
    tiles = run_tiles(work, windows, len(windows), f"Finding nuclei in {slide.name}")
    found = gathered(tiles, [window.top // tile for window in windows], tissue.rows, whole=in_one_pass)
    knows_types = (found.tumour != UNKNOWN).all() if len(found.tumour) else tumour_of(found.label, classes) is not None
    if not profile.stain_set.has_chromogen:
        found.measures[:, MEASURES.index("dab")] = 0
    nuclei = Nuclei(
        name=slide.name,
        shape=slide.shape,
        mpp=mpp,
        profile=profile,
        rows=tissue.rows,
        outlines=Outlines(centres=found.centres, radii=found.radii),
        measures=found.measures,
        grade=np.zeros_like(found.label),
        label=found.label,
        classes=classes,
        classed_by_network=classed_by_network,
        tumour=found.tumour.view(bool) if knows_types else None,
        overlaid=found.overlaid if found.overlaid.any() else None,
        cells=found.cells,
        found_by=found_by,
        slide=slide,
    )
    return in_compartment(nuclei, compartment).regrade(rule)


def as_detector(model: DetectorLike | None, settings: Detection) -> Detector:
    """The detector that the `model` of `find_nuclei` stands for."""
    if model is None:
        return built_in_detector(settings)
    if isinstance(model, Detector):
        return model
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx":
        return NetworkDetector(settings, CellNetwork.open(model))
    if callable(model):
        return FunctionDetector(model)
    return NucleusModel.given(model)


def _classifier_of(imported: ImportedNuclei, detector: Detector, chosen: bool) -> ClassifyingDetector | None:
    """What gives imported nuclei their classes. They keep their own, unless the user has chosen a model."""
    if not isinstance(detector, ClassifyingDetector):
        if chosen:
            raise IsostainError(f"Nuclei from another tool cannot be classified by {detector.title}. Give only one.")
        return None
    return detector if chosen or not imported.classes else None


def _needed(tile: TissueTile, cutter: PatchCutter) -> Window:
    """The part of a tile that its regions reach."""
    parts = [part.geometry for part in tile.parts]
    if any(each is None or each.is_empty for each in parts):
        return tile.window
    return tile.window.overlap(cutter.around(shapely.GeometryCollection(parts)).grown(1))


def _nuclei_in(cutter: PatchCutter, detector: Detector, black_is_dab: bool, window: Window) -> TileNuclei:
    patch = cutter.patch(window)
    found = checked_nuclei(detector.detect(patch), detector, patch)
    return _measured(cutter, patch, found, detector, black_is_dab)


def _whole_cells_in(cutter: PatchCutter, detector: Detector, black_is_dab: bool, window: Window) -> TileNuclei:
    assert shows_membranes(detector)
    patch = patch_with_neighbours(cutter, window)
    near = checked_nuclei(detector.detect(patch), detector, patch)
    own = np.flatnonzero(patch.within(window, near.centres))
    cells = bodies_in(cutter, patch, window, detector, near.centres, near.radii, own)
    found = PatchNuclei(near.centres[own], near.radii[own], *(None if each is None else each[own] for each in near[2:]))
    return _measured(cutter, patch, found, detector, black_is_dab)._replace(cells=cells)


def _measured(
    cutter: PatchCutter, patch: Patch, found: PatchNuclei, detector: Detector, black_is_dab: bool
) -> TileNuclei:
    radii = found.radii * np.float32(cutter.scale)
    stains = patch.measured(found.centres, found.radii, black_is_dab)
    measures = np.column_stack([areas_of(radii) * cutter.mpp**2, stains])
    centres = (found.centres + patch.outer[:2]) * cutter.downsample
    label, tumour = _kinds(found, detector.classes)
    overlaid = under_cell_stain(patch, detector, found.centres, found.radii, stains[:, 1])
    return TileNuclei(centres, radii.astype(np.float16), measures.astype(np.float32), label, tumour, overlaid)


def _imported_in(
    cutter: PatchCutter,
    classifier: ClassifyingDetector | None,
    imported: ImportedNuclei,
    black_is_dab: bool,
    window: Window,
) -> TileNuclei:
    patch = cutter.patch(window)
    own, centres, radii = cutter.placed(imported.outlines, patch)
    if classifier:
        kinds = _kinds(classifier.classify(patch, centres, radii), classifier.classes)
    else:
        tumour = None if imported.tumour is None else imported.tumour[own]
        kinds = _kinds(PatchNuclei(centres, radii, imported.label[own], tumour), imported.classes)
    measures = np.column_stack([imported.area[own] * cutter.mpp**2, patch.measured(centres, radii, black_is_dab)])
    overlaid = under_cell_stain(patch, classifier, centres, radii, measures[:, MEASURES.index("dab")])
    outlines = imported.outlines
    return TileNuclei(
        outlines.centres[own], outlines.radii[own].astype(np.float16), measures.astype(np.float32), *kinds, overlaid
    )


def _kinds(found: PatchNuclei, classes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each nucleus's class, and whether it is a tumour cell."""
    label = np.zeros(len(found.centres)) if found.label is None else found.label
    label = label.astype(np.uint8)
    tumour = tumour_of(label, classes) if found.tumour is None else found.tumour
    return label, np.full(len(label), UNKNOWN, np.int8) if tumour is None else tumour.astype(np.int8)

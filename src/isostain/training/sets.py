"""The four public sets, read into memory and split by patient."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.measure import regionprops
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from ..base.errors import IsostainError
from ..learning.network_layout import CELL_CLASSES, NETWORK_RAYS
from .shapes import StarShapes, shapes_of_labels

POINT_SET = "brca-m2c"  # it has points and classes; the others have masks
DIMMEST_GLASS = {POINT_SET: 225, "tnbc": 230, "nuinsseg": 140, "dsb2018": 200}  # for fields that show none
_SETS_WITH_PATIENTS = (POINT_SET, "tnbc")
_USUAL_RADII = np.array([7.5, 5.0, 5.0])  # pixels, for each of CELL_CLASSES


@dataclass(frozen=True)
class LabelledField:
    """An image of a public set, at about 0.5 µm per pixel, with its nuclei."""

    name: str
    pixels: np.ndarray  # RGB
    glass: np.ndarray  # RGB
    nuclei: StarShapes
    unsure: np.ndarray  # uint8: 1 in clumps whose nuclei the labels do not tell apart

    @property
    def patient(self) -> str:
        return self.name.split("_")[0]

    @property
    def fluorescent(self) -> bool:
        return bool(np.ptp(self.pixels[::8, ::8], axis=2).mean() < 2)


FieldSets = dict[str, list[LabelledField]]


def read_sets(folder: Path) -> FieldSets:
    """The fields of each set, from a folder of its name that holds NAME.jpg with NAME.csv or NAME.mask.png."""
    sets = {}
    for name in DIMMEST_GLASS:
        paths = sorted((folder / name).glob("*.jpg"))
        if not paths:
            raise IsostainError(f"There are no JPEG images in {folder / name}. Give the folder of the four sets.")
        sets[name] = [_read_field(path) for path in paths]
    return sets


def split_by_patient(sets: FieldSets) -> tuple[FieldSets, FieldSets]:
    """The fields to train on, and those of every seventh patient. Sets that name no patients are all trained on."""
    training = dict(sets)
    validation = {}
    for name in _SETS_WITH_PATIENTS:
        patients = sorted({field.patient for field in sets[name]}, key=lambda patient: zlib.crc32(patient.encode()))
        if len(patients) < 2:
            raise IsostainError(f"The set {name} has one patient, so none can be left out. Give the whole set.")
        left_out = set(patients[::7])
        training[name] = [field for field in sets[name] if field.patient not in left_out]
        validation[name] = [field for field in sets[name] if field.patient in left_out]
    return training, validation


def _read_image(path: Path, flags: int) -> np.ndarray:
    image = cv2.imread(str(path), flags) if path.is_file() else None
    if image is None:
        raise IsostainError(f"Cannot read {path}. Check that the set is complete.")
    return image


def _read_field(path: Path) -> LabelledField:
    pixels = cv2.cvtColor(_read_image(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    glass = np.maximum(np.quantile(pixels[::3, ::3], 0.998, axis=(0, 1)), DIMMEST_GLASS[path.parent.name])
    unsure = np.zeros(pixels.shape[:2], np.uint8)
    if path.parent.name == POINT_SET:
        return LabelledField(path.stem, pixels, glass, _read_points(path.with_suffix(".csv")), unsure)
    labels = _read_image(path.with_suffix(".mask.png"), cv2.IMREAD_ANYDEPTH)
    if path.parent.name != "dsb2018":
        labels, unsure = split_clumps(labels > 0)
    nuclei = shapes_of_labels(labels)
    nuclei.trust[unsure[tuple(nuclei.centres.astype(int).T)] > 0] = 0
    return LabelledField(path.stem, pixels, glass, nuclei[nuclei.rays.mean(axis=1) > 1.6], unsure)


def _read_points(path: Path) -> StarShapes:
    """Points as discs of the usual size, which stand in until the network can outline them."""
    try:
        table = pd.read_csv(path)
        classes = np.array([CELL_CLASSES.index(label) for label in table["label"]], int)
        centres = table[["y", "x"]].to_numpy(np.float32) + 0.5
    except (OSError, KeyError, ValueError) as error:
        raise IsostainError(f"Cannot read {path}. It needs x, y and a label of {', '.join(CELL_CLASSES)}.") from error
    rays = np.repeat(_USUAL_RADII[classes, None], NETWORK_RAYS, axis=1).astype(np.float32)
    return StarShapes(centres, rays, classes, np.zeros(len(table)))


def split_clumps(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each nucleus of a binary mask, cut at its waists, and a map of the pieces that may be several."""
    distance = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    distance = cv2.GaussianBlur(distance, (0, 0), 0.8)
    seeds = ndimage.label(h_maxima(distance, 0.5) & mask, np.ones((3, 3)))[0]
    labels = watershed(-distance, seeds, mask=mask)
    clumps = ndimage.label(mask)[0]
    clump_sizes = np.bincount(clumps.ravel())
    unsure = np.zeros(mask.shape, np.uint8)
    for piece in regionprops(labels):
        ellipse = np.pi * piece.axis_major_length * piece.axis_minor_length / 4
        in_crowd = clump_sizes[clumps[tuple(piece.coords[0])]] > 4 * piece.area
        if piece.area < 0.88 * ellipse or (in_crowd and piece.area > 250):
            unsure[tuple(piece.coords.T)] = 1
    return labels, unsure

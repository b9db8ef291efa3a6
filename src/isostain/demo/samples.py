"""A few cases of a nuclear marker and of a membrane marker, as a camera would give them."""

from pathlib import Path
from typing import Literal

from ..base.progress import report
from ..slides.writers import write_slide
from ..training.chance import CROP, Chance
from .tissue import MPP, DrawnCarcinoma

SampleMarker = Literal["Ki67", "HER2"]

SHAPE = 5 * CROP, 7 * CROP
CASE_PATTERN = r"case-\d+"
# The share of the tumour's nuclei that are positive.
KI67_IMAGES = {"case-01_a": 0.02, "case-02_a": 0.16, "case-02_b": 0.22, "case-03_a": 0.6}
# The DAB of the membranes, and how complete they are: 0, 1+, 2+ and 3+.
HER2_IMAGES = {"case-04_a": (0.0, 0.0), "case-05_a": (0.16, 0.5), "case-06_a": (0.4, 0.95), "case-07_a": (1.2, 1.0)}


def marker_samples(folder: Path, marker: SampleMarker) -> list[Path]:
    """Write a marker's images to the subfolder of its name, unless they are there. Their names hold their cases."""
    names = KI67_IMAGES if marker == "Ki67" else HER2_IMAGES
    paths = [folder / marker / f"{name}.ome.tif" for name in names]
    for number, (name, path) in enumerate(zip(names, paths, strict=True)):
        if path.exists():
            continue
        report(f"Drawing the {marker} samples", number, len(paths))
        if marker == "Ki67":
            tissue = DrawnCarcinoma(SHAPE, Chance(67, number), cytoplasm=6)
            dab = tissue.nuclear_stain(KI67_IMAGES[name])
        else:
            tissue = DrawnCarcinoma(SHAPE, Chance(2, number), cytoplasm=10)
            dab = tissue.membrane_stain(*HER2_IMAGES[name])
        write_slide(tissue.photographed(dab), path, mpp=MPP)
    return paths

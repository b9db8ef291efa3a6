"""Each known marker: its names, the part of the cell that it stains, and the scale that it is reported on."""

import re
from typing import Literal

from ..base.errors import IsostainError
from ..base.sheets import fold
from ..base.values import Value
from .nuclei.grading import Compartment, Grading

Scale = Literal["percent", "Ki67", "ER", "PR", "p53", "HER2", "density", "PD-L1"]

# Words beside a marker's name that do not make it another marker.
FILLERS = frozenset(
    {"anti", "alpha", "clone", "ihc", "dab", "aec", "stain", "pharmdx", "pathway", "dako", "ventana", "roche", "leica"}
)
CLONE = re.compile(r"(?!beta)[a-z]{0,5}\d\w*")


class MarkerPreset(Value):
    """How one marker is measured and reported. Copy one with `replace` to declare a marker of your own.

    Attributes
    ----------
    name : str
        The usual spelling.
    spellings : tuple of str
        Other names. Letter case, spaces and punctuation are ignored.
    compartment : {"nucleus", "cytoplasm", "membrane"}
        Where in the cell the stain is measured and graded.
    scale : {"percent", "Ki67", "ER", "PR", "p53", "HER2", "density", "PD-L1"}
        Every scale but HER2 gives percent positive and the H-score. "density" adds positive cells per mm² in tumour
        and in stroma, "PD-L1" adds TPS and CPS, and the others add that marker's category.
    grading : Grading
        The least stain of a weak, a moderate and a strong cell.

    Examples
    --------
    >>> cd103 = iso.preset_for("CD8").replace(name="CD103", spellings=())
    >>> scores = iso.score_nuclei(iso.find_nuclei("HER2/case-06_a.ome.tif", marker=cd103), marker=cd103)
    >>> "density" in scores.table
    True
    """

    name: str
    spellings: tuple[str, ...] = ()
    compartment: Compartment = "nucleus"
    scale: Scale = "percent"
    grading: Grading = Grading()


def _lymphocyte(name: str, *spellings: str) -> MarkerPreset:
    return MarkerPreset(name=name, spellings=spellings, compartment="membrane", scale="density")


def _cytoplasmic(name: str, *spellings: str) -> MarkerPreset:
    return MarkerPreset(name=name, spellings=spellings, compartment="cytoplasm")


PRESETS = (
    MarkerPreset(name="Ki67", spellings=("MIB-1", "MKI67"), scale="Ki67"),
    MarkerPreset(
        name="ER",
        spellings=("oestrogen receptor", "estrogen receptor", "oestrogen", "estrogen", "ER\u03b1", "ESR1"),
        scale="ER",
    ),
    MarkerPreset(name="PR", spellings=("PgR", "progesterone receptor", "progesterone"), scale="PR"),
    MarkerPreset(name="p53", spellings=("TP53",), scale="p53"),
    MarkerPreset(
        name="HER2",
        spellings=("HER2/neu", "ERBB2", "c-erbB-2", "HercepTest"),
        compartment="membrane",
        scale="HER2",
    ),
    MarkerPreset(
        name="PD-L1",
        spellings=("CD274", "B7-H1"),
        compartment="membrane",
        scale="PD-L1",
        grading=Grading(weak=0.1, completeness=0.25),  # partial staining of any intensity counts
    ),
    _lymphocyte("CD3", "CD3e"),
    _lymphocyte("CD4"),
    _lymphocyte("CD8", "CD8a"),
    _lymphocyte("CD20"),
    _lymphocyte("CD45", "LCA"),
    _lymphocyte("CD45RO"),
    _lymphocyte("PD-1", "CD279"),
    MarkerPreset(name="FOXP3", scale="density"),
    MarkerPreset(name="CD68", compartment="cytoplasm", scale="density"),
    MarkerPreset(name="CD163", compartment="cytoplasm", scale="density"),
    _cytoplasmic("Cytokeratin", "CK", "pan-CK", "pan-cytokeratin", "pan-keratin", "AE1/AE3", "CK AE1/AE3"),
    *(_cytoplasmic(f"CK{number}", f"cytokeratin {number}") for number in ("5", "5/6", "7", "8/18", "14", "19", "20")),
    MarkerPreset(name="E-cadherin", spellings=("E-cad", "CDH1"), compartment="membrane"),
    MarkerPreset(name="EGFR", spellings=("HER1",), compartment="membrane"),
    MarkerPreset(name="AR", spellings=("androgen receptor",)),
)
_BY_SPELLING = {fold(spelling): preset for preset in PRESETS for spelling in (preset.name, *preset.spellings)}


def preset_for(name: str) -> MarkerPreset | None:
    """The preset of a marker, from its name as people type it.

    Letter case, spaces and punctuation are ignored, and so is a clone in brackets or after the name. A near miss such
    as Ki76 is not guessed at, and two markers in one name are neither of them.

    Parameters
    ----------
    name : str
        Such as "HER2 (4B5)", "c-erbB-2", "Ki-67 MIB-1", "oestrogen receptor", "CD 8" or "PDL1 22C3".

    Returns
    -------
    MarkerPreset or None
        None for a marker that has no preset.

    Examples
    --------
    >>> iso.preset_for("her2/neu (4B5)").name
    'HER2'
    """
    outside = re.sub(r"[(\[].*?([)\]]|$)", " ", name)
    words = [word for word in re.findall(r"[^\W_]+", outside.casefold()) if word not in FILLERS]
    for count in range(len(words), 0, -1):
        preset = _BY_SPELLING.get("".join(words[:count]))
        if preset is not None:
            return preset if _is_clone(words[count:], preset) else None
    return None


def as_preset(marker: str | MarkerPreset) -> MarkerPreset:
    """A preset, or that of a name. An unknown marker is nuclear, and has percent positive and the H-score."""
    if isinstance(marker, MarkerPreset):
        return marker
    if not isinstance(marker, str):
        raise IsostainError(f"A {type(marker).__name__} is not a marker. Give its name, or a MarkerPreset.")
    return preset_for(marker) or MarkerPreset(name=marker)


def _is_clone(words: list[str], preset: MarkerPreset) -> bool:
    """Whether the words after a marker's name are nothing, another name of it, or a clone such as SP263."""
    if not words:
        return True
    rest = "".join(words)
    for count in range(len(words), 0, -1):
        named = _BY_SPELLING.get("".join(words[:count]))
        if named is not None:
            return named is preset and _is_clone(words[count:], preset)
    return len(rest) > 1 and CLONE.fullmatch(rest) is not None

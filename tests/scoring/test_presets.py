import pytest

from isostain.base.sheets import fold
from isostain.scoring.presets import PRESETS, preset_for

TYPED = {
    "HER2": ["her2", "HER2 (4B5)", "HER-2/neu", "Her 2", "c-erbB-2", "HER2_4B5", "anti-HER2 [SP3]", "HER2 clone CB11"],
    "Ki67": ["Ki-67", "KI 67", "MIB-1", "Ki67 MIB-1", "Ki-67 (SP6)", "Ki67 30-9", " ki67 "],
    "ER": ["er", "Oestrogen receptor", "estrogen receptor alpha", "ER SP1", "ER\u03b1", "ER-6F11"],
    "PR": ["PgR", "PgR 636", "PR (1E2)", "progesterone receptor"],
    "p53": ["P53 DO-7", "TP53"],
    "CD8": ["CD 8", "cd8", "CD8 C8/144B", "CD-8 (SP57)"],
    "CD3": ["CD3 2GV6"],
    "CD45RO": ["CD45 RO"],
    "PD-L1": ["PDL1", "pd-l1 22C3 pharmDx", "PD-L1 (SP263)", "PD L1 28-8"],
    "PD-1": ["PD1"],
    "CK20": ["CK 20", "cytokeratin 20"],
    "Cytokeratin": ["panCK", "CK AE1/AE3"],
}


@pytest.mark.parametrize(("name", "typed"), [(name, each) for name, typed in TYPED.items() for each in typed])
def test_names_as_people_type_them(name, typed):
    assert preset_for(typed).name == name


@pytest.mark.parametrize(
    "typed", ["", "Ki76", "CD30", "CD 34", "HER3", "ER beta", "ERG", "PR 3", "CD3/CD8", "Ki67+CK", "PD-L2"]
)
def test_other_markers_are_not_guessed_at(typed):
    assert preset_for(typed) is None


def test_no_spelling_belongs_to_two_presets():
    spellings = [fold(each) for preset in PRESETS for each in (preset.name, *preset.spellings)]
    assert len(spellings) == len(set(spellings))


def test_a_copy_keeps_the_compartment_and_the_scale():
    copy = preset_for("CD8").replace(name="CD103")
    assert (copy.name, copy.compartment, copy.scale) == ("CD103", "membrane", "density")

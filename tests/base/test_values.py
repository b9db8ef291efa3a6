from typing import ClassVar

import numpy as np
import pytest
from drawn_nuclei import PROFILE

import isostain as iso
from isostain.base.caches import RecentValues
from isostain.base.files import file_name, write_text
from isostain.base.values import Saved


def test_a_copy_with_other_fields_is_another_value():
    same = iso.Transform(source=PROFILE, target=PROFILE)
    pixel = np.array([[[150, 120, 100]]], np.uint8)
    assert same.apply(pixel).tolist() == pixel.tolist()
    dimmer = same.model_copy(update={"target": PROFILE.replace(white=PROFILE.white / 2)})
    assert dimmer != same
    assert dimmer.apply(pixel).tolist() == [[[75, 60, 50]]]
    with pytest.raises(iso.IsostainError, match="dab"):
        iso.Thresholds().model_copy(update={"dab": -1})


class Length(Saved):
    kind = "length"
    version = 3
    migrations: ClassVar = {1: lambda saved: {"mm": saved["cm"] * 10}, 2: lambda saved: {"um": saved["mm"] * 1000}}

    um: int


def test_old_files_pass_through_every_later_migration():
    head = {"format": "isostain-length"}
    assert Length.from_dict(head | {"version": 1, "cm": 2}).um == 20_000
    assert Length.from_dict(head | {"version": 2, "mm": 2}).um == 2000
    with pytest.raises(iso.IsostainError, match="Upgrade"):
        Length.from_dict(head | {"version": 4})
    with pytest.raises(iso.IsostainError, match="damaged"):
        Length.from_dict(head | {"version": 1})


def test_a_cache_drops_what_was_used_longest_ago():
    cache = RecentValues(2)
    for key in "abac":
        cache.get(key, key.upper)
    assert len(cache) == 2
    assert cache.get("a", str) == "A"
    assert cache.get("b", str) == ""


def test_long_names_are_cut_and_stay_apart(tmp_path):
    names = [file_name("細" * 83 + end, ".ome.tif") for end in "ab"]
    assert names[0] != names[1]
    for name in names:
        assert write_text(tmp_path / name, "x").name.endswith(".ome.tif")
    assert file_name("short", ".csv") == "short.csv"
    with pytest.raises(iso.IsostainError, match="255 bytes"):
        write_text(tmp_path / ("x" * 256), "x")

"""How far light, pigment, batch mates and false controls move a profile or a score, on real cores.

Run with ``python tests/benchmarks/accuracy_profiles.py``. ISOSTAIN_DATA must hold ``nuclear-cores``, ``her2-cores``,
``her2-snapshots`` and ``training``.
"""

import os
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import isostain as iso
from isostain.base.errors import Refusal
from isostain.stains.dyes import degrees

DATA = Path(os.environ["ISOSTAIN_DATA"])
RNG = np.random.default_rng(0)


def read(path, by=1):
    return np.array(Image.open(path).convert("RGB").reduce(by))


def li(image, profile=None):
    return iso.score_area(image, profile=profile).table.li.item()


def uneven_light(cores):
    changes = []
    for core in cores:
        y, x = np.mgrid[-1 : 1 : 1j * core.shape[0], -1 : 1 : 1j * core.shape[1]][..., None]
        lights = 1 - 0.15 * (x**2 + y**2), 0.88 + 0.1 * x, np.exp(-0.1 * ((x - 0.4) ** 2 + (y + 0.3) ** 2))
        even = li(core)
        changes += [100 * abs(li(np.rint(core * light).astype(np.uint8)) / even - 1) for light in lights]
    print(f"uneven light changes LI by {np.median(changes):.1f} % (median), at most {max(changes):.1f} %")


def pigment(cores):
    turns = []
    for core in cores:
        clean = iso.fit_profile(core).vectors[:2]
        for colour in (200, 160, 70), (180, 130, 60), (120, 160, 90):
            cover = np.zeros(core.shape[:2], np.float32)
            for centre in RNG.integers(400, 1100, (20, 2)).tolist():
                cv2.circle(cover, centre, 10, 1, -1)
            cover = cv2.GaussianBlur(cover, (0, 0), 2)[..., None]
            spoilt = np.rint(core * (1 - cover) + cover * colour).astype(np.uint8)
            turns.append(degrees(iso.fit_profile(spoilt).vectors[:2], clean).max())
    print(f"pigment turns a vector by {np.median(turns):.1f}° (median), at most {max(turns):.1f}°")


def batch_mates(cores):
    alone = iso.fit_profile(cores)
    scores = np.array([li(core, alone) for core in cores])
    changes = []
    for path in sorted(DATA.glob("her2-snapshots/*")):
        mixed = iso.fit_profile([*cores, read(path)])
        changes.append(np.abs([li(core, mixed) for core in cores] - scores).max())
    print(f"one of {len(changes)} strange slides moves another's LI by at most {max(changes):.2f} points")


def next_section(core):
    """The core warped, torn, mirrored and turned."""
    height, width = core.shape[:2]
    glass = iso.fit_profile(core).white.tolist()
    places = np.indices((height, width), np.float32)
    for axis in places:
        axis += cv2.resize(RNG.normal(0, 20, (12, 12)), (width, height), interpolation=cv2.INTER_CUBIC)
    warped = cv2.remap(core, places[1], places[0], cv2.INTER_LINEAR, borderValue=glass)
    warped[: height // 3, : width // 2] = glass
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), RNG.uniform(0, 360), 1)
    return cv2.warpAffine(warped[:, ::-1].copy(), turn, (width, height), borderValue=glass)


def controls(cores):
    def accepted(one, other):
        with Refusal() as refusal:
            iso.match(one, other, controls=True)
        return not refusal.message

    profiles = [iso.fit_profile(core) for core in cores]
    true = [accepted(iso.fit_profile(next_section(core)), own) for core, own in zip(cores, profiles, strict=True)]
    false = [accepted(*pair) for pair in combinations(profiles, 2)]
    print(f"controls accepted: {sum(true)} of {len(true)} sections, {sum(false)} of {len(false)} different cores")


def eosin():
    for folder in ("brca-m2c", "tnbc", "nuinsseg"):
        refused = []
        for path in sorted(DATA.glob(f"training/{folder}/*.jpg"))[1::4]:
            with Refusal() as refusal:
                iso.fit_profile(path)
            refused.append(bool(refusal.message))
        print(f"H&E fields of {folder} refused as H-DAB: {sum(refused)} of {len(refused)}")


if __name__ == "__main__":
    prostate = [read(path, 2) for path in sorted(DATA.glob("nuclear-cores/ZT[78]*.jpg"))]
    others = [read(path, 2) for path in sorted(DATA.glob("nuclear-cores/ZT1*.jpg"))]
    others += [read(path, 4) for path in sorted(DATA.glob("her2-cores/*.jpg"))]
    uneven_light(prostate)
    pigment(prostate)
    batch_mates(prostate)
    controls(prostate + others)
    eosin()

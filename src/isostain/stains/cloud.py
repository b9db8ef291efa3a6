"""The cloud of tissue colours that vectors are estimated from, and which stains it holds."""

from dataclasses import dataclass

import numpy as np

from ..base.errors import IsostainError
from .dyes import Stains, hue, norm, unit

STRONG = 0.15
SATURATED = {"H-DAB": 1.0, "H&E": 1.5}  # darker channels no longer add up linearly
FEWEST = 30
RAREST = 0.0005


@dataclass(frozen=True, eq=False)
class Cloud:
    """SDA of clearly stained, unsaturated blocks (n, 3), with the blocks that show the second stain marked."""

    darkness: np.ndarray
    second: np.ndarray
    white: np.ndarray
    stains: Stains
    present: tuple[bool, bool]
    notes: tuple[str, ...]


def cloud_of(dark: np.ndarray, white: np.ndarray, stains: Stains, name: str) -> Cloud:
    strength, total = norm(dark), len(dark)
    dark = dark[(strength >= min(STRONG, np.quantile(strength, 0.75))) & (dark.max(axis=1) < SATURATED[stains])]
    if len(dark) < FEWEST:
        raise IsostainError(f"Nearly all of {name} is too dark to show a colour. Choose a paler region or slide.")
    if unit(dark).std(axis=0).max() < 0.002 and dark.std(axis=0).max() < 0.004:
        raise IsostainError(f"{name} is one flat colour, not stained tissue. Choose a region with tissue.")
    if np.ptp((white * 10 ** -dark[:: 1 + len(dark) // 2000]), axis=1).max() < 1:
        raise IsostainError(f"{name} is grey throughout. Stains can only be told apart in a colour image.")

    brown, green = hue(dark)
    pink = (green < -9) & (np.hypot(brown, green) > 20)
    tan = (brown > 20) & (green > -5)
    notes: tuple[str, ...] = ()
    if stains == "H-DAB" and pink.mean() > 0.05 and pink.sum() > 2 * tan.sum():
        raise IsostainError(
            f"{name} is pink, not brown: it looks like H&E or a red chromogen. "
            "It has no DAB to score. To normalise it, choose the stains H&E; red chromogens are not supported."
        )
    if stains == "H&E" and tan.mean() > 0.01 and tan.sum() > 2 * pink.sum():
        raise IsostainError(f"{name} is brown, not pink: it looks like DAB. Choose the stains H-DAB.")
    if stains == "H-DAB":
        foreign = (green < -15) | (green > 26)
        if foreign.mean() > 0.02 and foreign.sum() >= FEWEST:
            notes = (
                f"{foreign.mean():.0%} of the stained tissue has a third colour, such as another chromogen. It was "
                "left out of the vectors, and its amounts of haematoxylin and DAB mean nothing.",
            )
        if foreign.mean() > 0.9:
            raise IsostainError(f"{name} shows neither haematoxylin nor DAB. Only H-DAB and H&E are supported.")
        dark, brown, green = dark[~foreign], brown[~foreign], green[~foreign]
        blue = brown < 15
        # Brown is judged from this slide's own blue, since a scanner turns all of its colours.
        bluest = np.quantile(brown[blue], 0.25) if blue.sum() >= FEWEST else 0
        second = (norm(dark) > 0.25) & (brown > max(bluest + 18, 14))
    else:
        blue = np.hypot(brown, green) < 28
        second = (green < -6) & (np.hypot(brown, green) > 15)
    first_seen, second_seen = (bool(mask.sum() >= max(FEWEST, RAREST * total)) for mask in (blue, second))
    return Cloud(dark.astype(float), second, white, stains, (first_seen, second_seen), notes)

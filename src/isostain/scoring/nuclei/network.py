"""Finding nuclei with the cell network: centres are the peaks of one map, and outlines are read from another."""

from dataclasses import dataclass, field

import numpy as np

from ...base.errors import IsostainError
from ...learning.cell_network import CellNetwork, NetworkMaps, network_window, shipped_network
from ...learning.network_layout import NETWORK_FILE, NETWORK_MULTIPLE
from ...stains.darkness import amount_pixels
from ...stains.dyes import colour_of
from . import kernels
from .detectors import TYPICAL_DIAMETER, Detection, PatchNuclei
from .kernels import RAYS, kernel
from .patches import Patch

NEAREST = 6.0  # pixels: a peak this near a higher one is the same nucleus
INSIDE = 0.8  # so is one within this share of a higher one's outline
MERGED = 0.6  # and one that is nearer than this share of the two rays that point at each other
SLIVER = 2  # pixels: a peak this near the slide's edge is the rim of a nucleus whose centre lies beyond
RIVAL_REACH = 14.0  # pixels; no peak gives way to one that is further, which bounds the halo
SHORTEST_RAY = 1.0  # pixels
LONGEST_RAY = 60.0


@dataclass(frozen=True)
class NetworkDetector:
    """Finds nuclei with a network: the one in the package, or a user's own with the same layout."""

    settings: Detection = field(default_factory=Detection)
    network: CellNetwork = field(default_factory=shipped_network)

    def __post_init__(self) -> None:
        if missing := sorted({"centres", "rays"} - set(self.network.output_names)):
            raise IsostainError(
                f"{self.network.name} has no output named {' or '.join(missing)}. A network for nuclei needs the maps "
                "centres and rays; any other can be wrapped in a FunctionDetector."
            )

    @property
    def title(self) -> str:
        return "the cell network" if self.network.name == NETWORK_FILE.name else f"the network {self.network.name}"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.network.classes

    @property
    def mpp(self) -> float:
        return self.network.mpp * self.settings.diameter / TYPICAL_DIAMETER

    @property
    def halo(self) -> int:
        return self.network.halo + NETWORK_MULTIPLE

    @property
    def threshold(self) -> float:
        """The least height of a nucleus's peak. The sensitivity divides its odds."""
        stated = self.network.centre_threshold
        return stated / (stated + (1 - stated) * self.settings.sensitivity)

    def maps(self, patch: Patch) -> NetworkMaps:
        """The network's outputs for a patch. It runs once, however often this is called."""
        key = self.network, self.settings.nuclear_dab
        if key not in patch.computed:
            window = network_window(patch.level, patch.outer)
            pixels = patch.pixels[window.within(patch.outer)]
            if not self.settings.nuclear_dab:
                haematoxylin = amount_pixels(patch.profile, pixels)[..., :1].clip(0)
                pixels = colour_of(haematoxylin * patch.profile.vectors[0].astype(np.float32), patch.profile.white)
            maps = self.network.maps(pixels, window, patch.profile.white)
            for name, channels in {"centres": 1, "rays": RAYS, "classes": len(self.classes)}.items():
                if channels and len(maps.outputs[name]) != channels:
                    raise IsostainError(
                        f"{self.network.name} gives {len(maps.outputs[name])} channels of {name}. Export {channels}."
                    )
            patch.computed[key] = maps
        return patch.computed[key]

    def peaks(self, patch: Patch, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres, rays and heights of the peaks in a patch's window that are higher than `least`."""
        centres, radii, heights = nuclei_in_maps(self.maps(patch), least)
        centres = centres - patch.outer[:2]
        own = patch.within(patch.window, centres) & patch.within(patch.level.whole.grown(-SLIVER), centres)
        return centres[own], radii[own], heights[own]

    def radii_at(self, patch: Patch, centres: np.ndarray) -> np.ndarray:
        """The rays of the nuclei at any points of a patch."""
        return _radii(self.maps(patch), centres + patch.outer[:2])

    def detect(self, patch: Patch) -> PatchNuclei:
        centres, radii, _ = self.peaks(patch, self.threshold)
        return self.classify(patch, centres, radii)

    def classify(self, patch: Patch, centres: np.ndarray, radii: np.ndarray) -> PatchNuclei:
        if not self.classes:
            return PatchNuclei(centres, radii)
        return PatchNuclei(centres, radii, self.maps(patch).at("classes", centres + patch.outer[:2]).argmax(axis=1))


def nuclei_in_maps(
    maps: NetworkMaps, least: float, merged: float = MERGED
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nuclei that the outputs `centres` and `rays` show.

    Parameters
    ----------
    maps : NetworkMaps
    least : float
        The least height of a peak, from 0 to 1.
    merged : float
        Two peaks are one nucleus within this share of the rays that point at each other.

    Returns
    -------
    centres : (n, 2) array
        y and x in the pixels of the maps' level.
    radii : (n, 24) array
        In those pixels.
    heights : (n,) array
    """
    margin = 2
    heat = np.pad(maps.outputs["centres"][0].astype(np.float32, copy=False), margin)
    peaks = kernels.peaks(heat, least, 1.5, margin, np.inf)
    heights = heat[tuple(peaks.astype(int).T)]
    centres = (peaks - margin) * maps.stride("centres") + maps.window[:2]
    order = np.lexsort(centres.T[::-1])
    centres = centres[order]
    heights = heights[order]
    radii = _radii(maps, centres)
    kept = _unrivalled(centres, radii, heights, float(merged))
    return centres[kept], radii[kept], heights[kept]


def _radii(maps: NetworkMaps, centres: np.ndarray) -> np.ndarray:
    return np.nan_to_num(maps.at("rays", centres)).clip(SHORTEST_RAY, LONGEST_RAY)


@kernel
def _unrivalled(centres: np.ndarray, radii: np.ndarray, heights: np.ndarray, merged: float) -> np.ndarray:
    """Which peaks lie neither beside a higher one nor deep in its outline. Centres are sorted by y."""
    kept = np.ones(len(centres), np.bool_)
    for first in range(len(centres)):
        for second in range(first + 1, len(centres)):
            if centres[second, 0] - centres[first, 0] > RIVAL_REACH:
                break
            higher = first if heights[first] >= heights[second] else second
            lower = first + second - higher
            down = centres[lower, 0] - centres[higher, 0]
            across = centres[lower, 1] - centres[higher, 1]
            apart = np.sqrt(down * down + across * across)
            if apart <= RIVAL_REACH:
                ray = int(np.rint(np.arctan2(down, across) * RAYS / (2 * np.pi))) % RAYS
                touching = radii[higher, ray] + radii[lower, (ray + RAYS // 2) % RAYS]
                if apart < max(NEAREST, INSIDE * radii[higher, ray], merged * touching):
                    kept[lower] = False
    return kept

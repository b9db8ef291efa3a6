"""Whether two batches differ, and which correction removes the difference."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ..base.files import PathLike
from .controls import shares_may_differ
from .curves import QUANTILES, Fit
from .dyes import degrees
from .fitting import as_profile
from .matching import DEFAULT, match, require_pixels
from .places import thinned
from .profile import Profile
from .shares import in_proportion, positive_shares
from .transform import Transform

if TYPE_CHECKING:
    import pandas as pd

Advice = Literal["none", "colour", "fit"]
STAGES = {"before": "Before", "colour": "Colours matched", "fit": "Intensities fitted"}
MOST_DEGREES = 2.0
MOST_LEVELS = 3.0
MOST_RMSE = 0.05
MOST_KS = 0.05
LEAST_RMSE = 0.012  # a large KS with less than this is a shift within the noise around zero
NOTHING = 0.015  # Van Eycke et al.'s limit of tissue; below it an amount is camera noise
BLACK = 2.0  # above it a pixel is within two grey levels of black
STAINED = 0.05
NOISE_MARGIN = 2
RUNS = 128  # of pixels, which are kept in the order that their crops were picked in


class AmountGap(NamedTuple):
    """How far apart two distributions of a stain's amount are."""

    ks: float
    rmse: float


def gap(one: np.ndarray, other: np.ndarray) -> AmountGap:
    """The two-sample KS statistic and the RMSE of 1,000 quantile pairs, within what can be measured."""
    one = np.sort(one.clip(NOTHING, BLACK))
    other = np.sort(other.clip(NOTHING, BLACK))
    at = np.concatenate([thinned(one, 4000), thinned(other, 4000)])
    shares = [each.searchsorted(at, "right") / len(each) for each in (one, other)]
    return AmountGap(
        float(np.abs(shares[0] - shares[1]).max()), float(np.sqrt(np.mean((_ranked(one) - _ranked(other)) ** 2)))
    )


def stained(amounts: np.ndarray) -> np.ndarray:
    """The pixels that show any stain. Gaps in the tissue would only dilute a difference."""
    shown = amounts[np.hypot(*amounts[:, :2].clip(0).T) > STAINED]
    return shown if len(shown) >= 100 else amounts


def gaps_between(one: np.ndarray, other: np.ndarray) -> list[AmountGap]:
    """The gap of each stain between two sets of pixels' amounts."""
    return list(map(gap, stained(one)[:, :2].T, stained(other)[:, :2].T))


def _ranked(ordered: np.ndarray) -> np.ndarray:
    return ordered[(QUANTILES * len(ordered)).astype(int)]


def held_out_amounts(profile: Profile, transform: Transform) -> np.ndarray:
    """The two amounts of a profile's held-out pixels after a transform, as the target's vectors measure them."""
    amounts = transform.source.amounts(profile.held_out)[:, :2]
    return np.column_stack(
        [curve(each) if curve else each for curve, each in zip(transform.curves, amounts.T, strict=True)]
    )


@dataclass(frozen=True, eq=False)
class Comparison:
    """A batch against its target, on pixels that were not used for fitting.

    Attributes
    ----------
    advice : {"none", "colour", "fit"}
    sentence : str
        The advice and its reason, in words.
    table : DataFrame
        stain, stage, ks, rmse. The stages are "before" (the target's glass and vectors imposed), "colour" and, where
        intensities may be fitted, "fit".
    transform : Transform
        The one that the advice calls for.
    shares : (float, float) or None
        The positive share of each control's tissue. A difference is left out of the table and of the fit.

    Examples
    --------
    >>> comparison = iso.compare(iso.fit_profile("control B.ome.tif"), iso.fit_profile("control A.ome.tif"))
    >>> normalised = comparison.transform.apply("control B.ome.tif")
    """

    source: Profile
    target: Profile
    controls: bool
    transforms: dict[str, Transform]  # of each stage

    @cached_property
    def amounts(self) -> dict[str, np.ndarray]:
        """Held-out amounts (n, 2) of each stage, and of the target. Controls get the same share of positives."""
        ours, theirs = (each.amounts(each.held_out)[:, :2] for each in (self.source, self.target))
        rows = in_proportion(ours, theirs) if shares_may_differ(self.source, self.controls) else slice(None)
        stages = {stage: held_out_amounts(self.source, each)[rows] for stage, each in self.transforms.items()}
        return stages | {"target": theirs}

    @cached_property
    def shares(self) -> tuple[float, float] | None:
        """The positive share of the tissue in the source and in the target control, from 0 to 1."""
        if not shares_may_differ(self.source, self.controls):
            return None
        return positive_shares(*(each.amounts(each.pixels)[:, :2] for each in (self.source, self.target)))

    @cached_property
    def gaps(self) -> dict[str, list[AmountGap]]:
        """How far each stain's amounts lie from the target's, at each stage."""
        return {stage: gaps_between(self.amounts[stage], self.amounts["target"]) for stage in self.transforms}

    @cached_property
    def noise(self) -> list[AmountGap]:
        """The gap that two sections of one batch would show, for each stain.

        It is the gap between neighbouring pixels or crops. A sparse sample adds the gap between places.
        """
        rng = np.random.default_rng(0)
        squares = []
        for profile in (self.source, self.target):
            one, other = (
                thinned(profile.amounts(pixels)[:, :2], 20_000) for pixels in (profile.pixels, profile.held_out)
            )
            runs = np.arange(len(other)) * RUNS // len(other)
            halves = [(rng.integers(0, 2, RUNS // 2)[runs // 2] + runs) % 2 == 0 for _ in range(4)]  # one of each pair
            apart = np.mean([gaps_between(other[half], other[~half]) for half in halves], axis=0)
            squares.append((np.square(gaps_between(one, other)) + (1 - profile.coverage) * apart**2) / 2)
        return [AmountGap(*each) for each in np.sqrt(np.mean(squares, axis=0)).tolist()]

    @cached_property
    def quantiles(self) -> dict[str, np.ndarray]:
        return {stage: _ranked(np.sort(stained(each).clip(0, BLACK), axis=0)) for stage, each in self.amounts.items()}

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            (name, stage, *gaps[at]) for at, name in enumerate(self.source.names) for stage, gaps in self.gaps.items()
        ]
        return pd.DataFrame(rows, columns=["stain", "stage", "ks", "rmse"])

    @property
    def glass_shift(self) -> float:
        """The largest difference in red, green or blue between the two glasses, in grey levels."""
        return float(np.abs(self.source.white - self.target.white).max())

    @property
    def turns(self) -> list[float]:
        """Degrees between the two profiles' vectors; NaN for a stain that either lacks."""
        absent = self.source.absent + self.target.absent
        angles = degrees(self.source.vectors, self.target.vectors).tolist()
        return [np.nan if name in absent else angle for name, angle in zip(self.source.names, angles, strict=False)]

    @cached_property
    def unequal(self) -> list[int]:
        """The stains whose strength still differs after colour matching, by more than the samples' own noise."""
        return [
            stain
            for stain, (left, noise) in enumerate(zip(self.gaps["colour"], self.noise, strict=True))
            if left.rmse > max(MOST_RMSE, NOISE_MARGIN * noise.rmse)
            or (left.ks > max(MOST_KS, NOISE_MARGIN * noise.ks) and left.rmse > max(LEAST_RMSE, noise.rmse))
        ]

    @cached_property
    def advice(self) -> Advice:
        fitted = self.gaps.get("fit") if self.controls else None
        if fitted and any(fitted[stain].rmse < self.gaps["colour"][stain].rmse for stain in self.unequal):
            return "fit"
        return "colour" if self._colour_reasons else "none"

    @property
    def transform(self) -> Transform:
        return self.transforms["before" if self.advice == "none" else self.advice]

    @property
    def _colour_reasons(self) -> list[str]:
        reasons = [f"the glass differs by {self.glass_shift:.0f} levels"] if self.glass_shift >= MOST_LEVELS else []
        turns = zip(self.source.names, self.turns, strict=True)
        return reasons + [
            f"{name} by {turn:.1f}°" if reasons else f"{name} differs by {turn:.1f}°"
            for name, turn in turns
            if turn >= MOST_DEGREES
        ]

    @property
    def sentence(self) -> str:
        names = " and ".join(self.source.names[stain] for stain in self.unequal)
        if self.advice == "fit":
            stain = max(self.unequal, key=lambda each: self.gaps["colour"][each].rmse)
            left = self.gaps["colour"][stain]
            fitted = self.gaps["fit"][stain]
            return (
                f"Match colours and fit intensities: with colours matched, {self.source.names[stain]} still differs in "
                f"strength (RMSE {left.rmse:.3f}, KS {left.ks:.2f}), and fitting brings it to {fitted.rmse:.3f} and "
                f"{fitted.ks:.2f}."
            )
        if self.advice == "colour":
            text = f"Match colours: {', '.join(self._colour_reasons)}."
        else:
            text = f"Leave it: the glass is within {MOST_LEVELS:.0f} levels and each stain within {MOST_DEGREES:.0f}°."
        if not names:
            return f"{text} The stains' strength agrees."
        if self.controls:
            return f"{text} The strength of {names} differs too, but fitting does not help."
        return f"{text} The difference that remains in {names} may be biology; only sections of one block can tell."

    def worked_out(self) -> "Comparison":
        """With all its figures computed now, so that showing it takes no time."""
        _ = self.sentence, self.quantiles
        return self

    def __repr__(self) -> str:
        return f"<Comparison: {self.sentence}>"


def compare(
    profile: Profile | PathLike, target: Profile | PathLike, controls: bool = DEFAULT.controls, fit: Fit = DEFAULT.fit
) -> Comparison:
    """Say whether a batch needs normalising, and how much each step achieves.

    Parameters
    ----------
    profile, target : Profile or path
        The profile of the batch and that of its target, or the files that they were saved to.
    controls : bool
        Both come from sections of the same reference block. Without that, the advice is never "fit".
    fit : str
        The intensity fit to try, as for `match`.

    Returns
    -------
    Comparison
        The advice, the figures behind it, and the transform that it calls for.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> batch, target = iso.fit_profile("control B.ome.tif"), iso.fit_profile("control A.ome.tif")
    >>> comparison = iso.compare(batch, target, controls=True)
    >>> comparison.advice
    'fit'
    """
    source = as_profile(profile)
    target = as_profile(target)
    colour = match(source, target, controls, "none")
    require_pixels(source, target)
    transforms = {"before": match(target, target, fit="none"), "colour": colour}
    if (fitted := match(source, target, controls, fit)).fit != "none":
        transforms["fit"] = fitted
    return Comparison(source, target, controls, transforms)

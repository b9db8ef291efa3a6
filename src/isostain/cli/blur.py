"""The check of focus that the scoring commands make."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic import Field

from ..base.errors import IsostainError, Refusal
from ..base.values import Value
from ..focus.blur import DEFAULT, Focus, FocusSettings, measure_focus
from ..slides.region_sources import combine_regions
from ..slides.regions import Regions
from .scoring import Prepared


class BlurCheck(Value):
    focus: bool = Field(True, description="Flag the regions that are blurred.")
    exclude_blurred: bool = Field(False, description="Leave blurred areas out.")


@dataclass(frozen=True)
class Checked:
    """The regions to score, and their focus if it was measured."""

    regions: Regions
    focus: Focus | None

    def flagged(self, scores: Any) -> pd.DataFrame:
        return self.focus.flag(scores) if self.focus else scores.table


def check_blur(job: Prepared, regions: Regions, check: BlurCheck, settings: FocusSettings = DEFAULT) -> Checked:
    """Measure the regions' focus, and print what is blurred."""
    focus = None
    with Refusal() as refusal:
        focus = measure_focus(job.scanned, regions, **dict(settings)) if check.focus or check.exclude_blurred else None
    if refusal.message and check.exclude_blurred:
        raise IsostainError(refusal.message)
    if refusal.message:
        print(f"Focus was not checked. {refusal.message}")
    elif focus and focus.table.blurred.any():
        names = ", ".join(focus.table.region[focus.table.blurred])
        print(f"Blurred on {job.name}: {names}.", "Blurred areas were left out." * check.exclude_blurred)
    if focus and check.exclude_blurred:
        regions = combine_regions(job.scanned, regions, exclude=focus.exclusions)
    return Checked(regions, focus)

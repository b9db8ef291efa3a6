"""The controls that choose a source and a target, shared by *Normalise* and *Batch QC*."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...base.errors import IsostainError
from ...slides.regions import Regions
from ...slides.slide import Slide
from ...stains.fitting import ProfileSettings, fit_profile, load_profile
from ...stains.matching import MatchSettings
from ...stains.profile import Profile
from .forms import Form, origin_of
from .panel import Panel
from .script import call, changed
from .sections import Section

BROWSE = "a saved profile…"


@dataclass(frozen=True)
class ComparedSlide:
    """A slide with its regions, or a saved profile: all that a job needs, with no widget or layer in it."""

    source: Slide | Path
    regions: Regions
    settings: ProfileSettings
    code: str

    @property
    def name(self) -> str:
        return self.source.stem if isinstance(self.source, Path) else self.source.name

    def profile(self) -> Profile:
        if isinstance(self.source, Path):
            return load_profile(self.source)
        return fit_profile(self.source, self.regions, **dict(self.settings))


class SlidePairControls:
    def __init__(self, panel: Panel, section: Section) -> None:
        self.panel = panel
        self.profiling = Form(ProfileSettings)
        self.matching = Form(MatchSettings)
        self.source = panel.slide_picker("Source", "The slide to correct.")
        self.target = panel.picker(
            "Target", "The slide or saved profile whose colours are wanted.", fixed=[(BROWSE, BROWSE)]
        )
        self.regions = [
            panel.region_picker(f"{side} regions", tooltip=f"Measure the {side.lower()} only within these shapes.")
            for side in ("Source", "Target")
        ]
        self.chosen = False
        self.target.widget.native.activated.connect(lambda: panel.guarded(self._target_chosen))
        self.source.widget.native.activated.connect(self._source_chosen)
        panel.listen(panel.session.changed, self._offer_pairs)
        self._offer_pairs()
        self.suggest()
        section.add(self.source, self.target, self.profiling["stains"], self.matching["controls"])
        self.advanced = section.fold()
        self.advanced.add(*self.regions, self.profiling["method"], self.matching["fit"])

    def _offer_pairs(self) -> None:
        self.profiling.offer_pairs(marker.stains for marker in self.panel.session.study.markers)

    def suggest(self) -> None:
        """Until the user chooses, the first slide is the target and the last unprocessed one the source."""
        plain = [layer for layer in self.source.layers if not origin_of(layer)] or self.source.layers
        if not self.chosen and len(plain) > 1:
            self.target.value = plain[0]
            self.source.value = plain[-1]

    def _source_chosen(self) -> None:
        self.chosen = True
        others = [layer for layer in self.target.layers if layer is not self.source.value]
        if others and self.target.value is self.source.value:
            self.target.value = others[0]

    def _target_chosen(self) -> None:
        self.chosen = True
        if self.target.value is BROWSE and (
            path := self.panel.ask_open("Choose a profile", "Profiles (*.json *.txt *.groovy)")
        ):
            self.use_profile(path)
        others = [layer for layer in self.source.layers if layer is not self.target.value]
        if others and self.target.value is self.source.value:
            self.source.value = others[0]

    def use_profile(self, path: Path) -> None:
        stains = load_profile(path).stains
        self.profiling.offer_pairs([stains])
        self.profiling["stains"].value = stains
        self.chosen = True
        self.target.fixed = [(BROWSE, BROWSE), (path.name, path)]
        self.target.refresh()
        self.target.value = path

    def sides(self) -> tuple[ComparedSlide, ComparedSlide]:
        source = self._side(self.source, self.regions[0])
        if self.target.value is BROWSE:
            raise IsostainError("There is no target yet. Open a second slide, or choose a saved profile as the target.")
        if self.target.value is self.source.value and self.regions[0].value is self.regions[1].value:
            raise IsostainError("The source and the target are the same. Choose another slide as the target.")
        return source, self._side(self.target, self.regions[1])

    def _side(self, picker: Any, regions: Any) -> ComparedSlide:
        settings = self.profiling.value
        if isinstance(picker.value, Path):
            return ComparedSlide(picker.value, Regions(), settings, call("iso.load_profile", picker.value))
        slide = self.panel.slide_of(picker)
        code = call("iso.fit_profile", picker.value, regions=regions.value, **changed(settings))
        return ComparedSlide(slide, self.panel.regions_of(regions, slide), settings, code)

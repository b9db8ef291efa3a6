"""A slide of a study as every analysis gets it."""

from dataclasses import dataclass
from functools import cached_property

from ..base.caches import RecentValues
from ..base.errors import Refusal
from ..classify.region_network import Network
from ..focus.blur import measure_focus
from ..slides.region_sources import RegionsLike, combine_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..stains.measuring import ready_to_score
from ..stains.profile import Profile
from .contents import StudyContents
from .files import model_path
from .records import Entry, Marker

_edge_widths = RecentValues[float](64)


@dataclass(eq=False)
class PreparedSlide:
    """A slide with its pixels, colours and drawings, each worked out when it is first needed.

    Attributes
    ----------
    study : Study
        The study that the slide is in.
    name : str
        The slide's name there.
    original : Slide, optional
        The pixels of a slide that is not a file.

    Examples
    --------
    >>> prepared = iso.PreparedSlide(iso.Study().add("Ki67/case-02_a.ome.tif"), "case-02_a")
    >>> scores = iso.score_area(prepared.slide, prepared.drawn, prepared.profile)
    """

    study: StudyContents
    name: str
    original: Slide | None = None

    @cached_property
    def entry(self) -> Entry:
        """The study's record of the slide."""
        return self.study.entry(self.name)

    @cached_property
    def marker(self) -> Marker:
        """The settings of the slide's marker."""
        return self.study.marker(self.entry.marker)

    @cached_property
    def scanned(self) -> Slide:
        """The slide as it was scanned."""
        if self.original is None:
            return self.study.open(self.name)
        return self.original.replace(mpp=self.entry.mpp or self.original.mpp)

    @cached_property
    def slide(self) -> Slide:
        """The slide as it is scored: under even light, and normalised if it has a transform."""
        return self.study.normalised(self.name, self.scanned).replace(name=self.scanned.name)

    @cached_property
    def profile(self) -> Profile:
        """The colours to measure `slide` with. A slide with other stains than its marker's is refused."""
        marker = self.marker
        return ready_to_score(
            self.slide, self.entry.profile, stains=marker.stains, method=marker.method, chromogen=False
        ).profile

    @cached_property
    def drawn(self) -> Regions:
        """The cores, or else the drawn regions, less exclusions and any piece of the reference block."""
        entry = self.entry
        entry.check_drawings()
        if entry.grid and entry.use_grid:
            regions = combine_regions(self.scanned, entry.grid, exclude=entry.exclusions, within=entry.within)
        else:
            regions = combine_regions(self.scanned, entry.regions, within=entry.within)
        if entry.control:
            return regions
        return combine_regions(self.scanned, regions, exclude=entry.reference)

    def drawn_in(self, view: RegionsLike) -> Regions:
        """What `drawn` leaves of a view."""
        return combine_regions(self.scanned, view).replace(within=self.drawn.area(self.scanned))

    @property
    def region_model(self) -> Network | str | None:
        """The marker's region model or network, as `find_regions` takes it."""
        path = model_path(self.marker.region_model)
        if path and self.marker.region_network:
            return Network.open(path, **self.marker.region_network)
        return path

    def sharpness(self) -> float | None:
        """The edge width in µm of the target batch, to which this slide's is held."""
        if reference := sharpness_reference(self.study, self.entry):
            with Refusal():
                slide = self.study.open(reference.name)
                return _edge_widths.get((slide.token, slide.mpp), lambda: measure_focus(slide, quick=True).edge_width)
        return None


def sharpness_reference(study: StudyContents, entry: Entry) -> Entry | None:
    """The target batch's first control, or else its first slide, unless that is the slide itself."""
    target = study.target_of(entry.marker) if entry.batch else None
    slides = study.profiled_slides(target) if target else []
    return slides[0] if slides and slides[0].name != entry.name else None

"""A dock's slide with its regions, exclusions and pixel size. The controls only show what the study holds."""

from typing import Any

import numpy as np
import shapely

from ...base.errors import IsostainError, Refusal
from ...slides.sources import as_slide
from ...stains.artefacts.artefact_map import ArtefactMap, find_artefacts
from ...study.contents import NotFitted
from ...study.job import SlideJob
from ...study.model import Study
from ..showing import show
from ..views.drawings import OWN_KEY, assign_role, role_layers, show_drawings, store_drawings, without_layer
from ..views.overlays import OVER_KEY, add_outlines, in_view, layer_under
from ..views.study import refresh_open
from .forms import is_drawing_layer
from .panel import Action, Panel
from .pixel_size import pixel_size_box
from .script import Code, call, shown

WHOLE = "all the tissue"
KEPT = "as drawn before"
FIXED: dict[str, list[tuple[str, Any]]] = {
    "regions": [("the cores, if any", None), (WHOLE, WHOLE)],
    "exclude": [("nothing", None)],
}


class SlidePanel(Panel):
    def __init__(self, napari_viewer: Any, purpose: str) -> None:
        super().__init__(napari_viewer, purpose)
        self.source = self.front_picker()
        self.regions = self.picker("Regions", "What is scored. Shapes named exclude are left out.", is_drawing_layer)
        self.exclusions = self.picker("Leave out", "A layer of necrosis or the like to leave out.", is_drawing_layer)
        self.mpp = pixel_size_box("µm per pixel of this slide.")
        self.body.add(self.source, self.regions)
        self.body.row(
            self.button("Draw regions", "Outline what is to be scored.", self.draw_regions),
            self.button("Draw exclusions", "Outline what is to be left out.", self.draw_exclusions),
        )
        self.more = self.body.fold("Artefacts and pixel size", "What is left out, and the slide's scale.")
        self.more.row(
            self.button("Show artefacts", "Show the ink, folds and carbon that are left out.", self.show_artefacts),
            self.button("Draw areas to keep", "Draw around what is marked but is no artefact.", self.draw_kept),
        )
        self.more.add(self.exclusions, self.mpp)
        self.source.widget.changed.connect(lambda: self.guarded(self.source_changed))
        self.regions.on_choice(lambda: self.guarded(self._chosen, "regions", self.regions))
        self.exclusions.on_choice(lambda: self.guarded(self._chosen, "exclude", self.exclusions))
        self.mpp.changed.connect(lambda: self.guarded(self._set_mpp))
        self.listen(self.session.changed, self.refresh)

    def source_changed(self) -> None:
        self.refresh()

    def layers_changed(self, _: Any = None) -> None:
        super().layers_changed()
        self._show_choices()

    def refresh(self, _: Any = None) -> None:
        self._show_choices()
        mpp = 0.0
        with Refusal():
            mpp = (self.source.value is not None and as_slide(self.source.value).mpp) or 0
        with self.mpp.changed.blocked():
            self.mpp.value = mpp
        if self.source.value is not None and not mpp:  # the field that a refusal will name must be in sight
            self.more.toggle.setChecked(True)

    def _show_choices(self) -> None:
        entry = self.entry
        held = role_layers(self.session, entry.name) if entry else {}
        kept = without_layer(self.session, entry.name) if entry else {}
        for role, picker in (("regions", self.regions), ("exclude", self.exclusions)):
            value = KEPT if kept.get(role) else held.get(role)
            if role == "regions" and entry:
                value = None if entry.grid and entry.use_grid else value or (None if entry.use_grid else WHOLE)
            choices = list(FIXED[role])
            if kept.get(role):
                choices.append((KEPT, KEPT))
            picker.offer(choices, value)

    def _chosen(self, role: str, picker: Any) -> None:
        """The choice is the slide's, so it holds in every dock."""
        session = self.session
        layer = self.source.value
        value = picker.value
        try:
            self.slide_of(self.source)
            if value is not KEPT:
                assign_role(session, layer, role, None if value is WHOLE else value)
            if role == "regions":
                session.study = session.study.edit(session.entry(layer).name, use_grid=value is None)
        finally:
            session.changed.emit()

    def _set_mpp(self) -> None:
        """Rescale the slide's layers, and all that lies over them, so that the viewer's µm stay true."""
        self.slide_of(self.source)
        if self.mpp.value:
            own = self.session.layers_of(self.session.entry(self.source.value).name)
            over = [each for each in self.viewer.layers if OVER_KEY in each.metadata]
            factor = self.mpp.value / self.source.value.scale[-1]
            for layer in own + [each for each in over if layer_under(each.metadata[OVER_KEY], own) is not None]:
                layer.scale = layer.scale * factor
                layer.translate = layer.translate * factor
                layer.units = ("micrometer",) * layer.ndim
            camera = self.viewer.scene.camera
            camera.center = tuple(np.multiply(camera.center, factor))
            camera.zoom /= factor
            self.session.study = self.session.study.edit(self.session.entry(own[0]).name, mpp=self.mpp.value)

    def draw_regions(self) -> None:
        if self.entry and self.entry.grid and self.entry.use_grid:
            raise IsostainError(
                f"This slide is scored by core. Draw exclusions, or first choose {WHOLE} under Regions."
            )
        self._start_drawing("regions")
        self.say("Drag the mouse around what is to be scored. Hold Space to move the view.")

    def draw_exclusions(self) -> None:
        self._start_drawing("exclude")
        self.say("Drag the mouse around what is to be left out. Hold Space to move the view.")

    def _start_drawing(self, role: str) -> None:
        slide = self.slide_of(self.source)
        name = self.session.entry(self.source.value).name
        show_drawings(self.session, self.source.value)
        if role not in role_layers(self.session, name):
            drawn = add_outlines(self.viewer, slide, [], f"{name} {role}", role)
            drawn.metadata[OWN_KEY] = True
            assign_role(self.session, self.source.value, role, drawn)
            self.session.changed.emit()
        layer = role_layers(self.session, name)[role]
        self.viewer.layers.selection.active = layer
        layer.visible = True
        layer.mode = "add_polygon_lasso" if hasattr(layer, "shape_type") else "paint"

    def show_artefacts(self) -> None:
        job = self.prepare()

        def done(found: ArtefactMap) -> None:
            show(found, self.viewer)
            kinds = ", ".join(found.areas)
            self.say(f"Left out of every score: {kinds}." if kinds else "No artefacts were found.")

        script = [self.lead(), "artefacts = iso.find_artefacts(job.scanned, job.drawn)", shown(Code("artefacts"))]
        self.run(lambda: find_artefacts(job.scanned, job.drawn), done, script)

    def draw_kept(self) -> None:
        self._start_drawing("keep")
        self.say("Drag the mouse around what is no artefact. Hold Space to move the view.")

    def prepare(self) -> SlideJob:
        """Put the slide's drawings into the study, and return its analyses."""
        self.slide_of(self.source)
        store_drawings(self.session, self.source.value)
        return self.session.job(self.source.value)

    @property
    def remarks(self) -> list[str]:
        """What limits the scores though no layer shows it."""
        choices = {"Regions": self.regions.value, "Leave out": self.exclusions.value}
        return [f"What was drawn before still holds under {key}." for key, value in choices.items() if value is KEPT]

    def view(self, job: SlideJob, most_um: float) -> list[Any]:
        """What is on screen of the slide, at most `most_um` across, as regions that a script can state."""
        box = in_view(self.viewer, self.source.value, round(most_um / (job.scanned.mpp or 0.5)))
        if not box.intersects(job.drawn.area(job.scanned)):
            raise IsostainError("Nothing in the middle of the view is scored. Move to a core or a region.")
        return [np.rint(shapely.get_coordinates(box))[:-1, ::-1].astype(int).tolist()]

    def lead(self) -> str:
        return f"job = {call('iso.prepared', self.source.value, Code('viewer'))}"

    def fail(self, error: Exception, again: Action | None = None) -> None:
        """A new exclusion or control makes a batch stale. Fit it, and then do what was asked."""
        if not (isinstance(error, NotFitted) and again) or self.job:
            super().fail(error)
            return
        before = self.session.study

        def done(study: Study) -> None:
            self.session.adopt(before, study)
            refresh_open(self.session)
            self.guarded(again, once=True)

        self.run(before.fitted, done)

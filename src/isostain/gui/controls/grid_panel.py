"""A dock that works on the cores of the slide in sight."""

from typing import Any

from ...base.errors import IsostainError
from ...tma.grid import Grid
from ..views.grid import CoreLayer, core_layer, show_cores
from .panel import Panel
from .script import STUDY, Code, call


class GridPanel(Panel):
    def __init__(self, napari_viewer: Any, purpose: str) -> None:
        super().__init__(napari_viewer, purpose)
        self.source = self.front_picker()

    def cores_selected(self) -> None:
        """Other cores were selected in the viewer."""

    @property
    def grid(self) -> Grid | None:
        return entry.grid if (entry := self.entry) else None

    def needed_grid(self) -> Grid:
        self.slide_of(self.source)
        if (grid := self.grid) is None:
            raise IsostainError("This slide has no cores yet. Click Find cores.")
        return grid

    def tie(self) -> CoreLayer:
        """The slide's cores in the viewer. A layer that was deleted comes back."""
        self.slide_of(self.source)
        tie = core_layer(self.session, self.source.value)
        assert tie
        self._attach(tie)
        return tie

    def _attach(self, tie: CoreLayer) -> None:
        if self.cores_selected not in tie.selected:
            self.listen(tie.selected, self.cores_selected)

    def lead(self) -> str:
        return f"grid = {STUDY}.entry({self.session.entry(self.source.value).name!r}).grid"

    def put(self, grid: Grid, *lines: str, layer: Any = None) -> None:
        """Give the slide a grid. `lines` are the Python that makes it."""
        layer = self.source.value if layer is None else layer
        if layer not in self.viewer.layers:
            raise IsostainError("The slide was closed meanwhile. Open it again.")
        self._attach(show_cores(grid, layer, self.viewer).cores)
        self.did(*lines, call("iso.show_cores", Code("grid"), layer, Code("viewer")))
        self.say()

    def edit(self, method: str, *arguments: Any, **options: Any) -> None:
        grid = getattr(self.needed_grid(), method)(*arguments, **options)
        self.put(grid, self.lead(), f"grid = {call(f'grid.{method}', *arguments, **options)}")

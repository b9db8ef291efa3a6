"""*TMA cores*: find, name and correct the cores of an array."""

from typing import Any

import shapely
from magicgui import widgets
from qtpy.QtCore import QTimer

from ...base.errors import IsostainError
from ...slides.geojson import write_geojson
from ...slides.sources import as_slide
from ...tma.dearray import CoreSearch, find_cores
from ...tma.grid import Grid
from ...tma.naming import Naming
from ..controls.forms import Form, choice_box
from ..controls.grid_panel import GridPanel
from ..controls.script import Code, call, code
from ..controls.sections import text_label
from ..controls.tables import TableView
from ..views.grid import core_layer, show_core, state_of
from ..views.overlays import look_at
from .core_maps import MapImport

LINES = {
    "insert a row above": ("insert_row", "row", 0),
    "insert a row below": ("insert_row", "row", 1),
    "insert a column to the left": ("insert_column", "column", 0),
    "insert a column to the right": ("insert_column", "column", 1),
    "delete its row": ("delete_row", "row", 0),
    "delete its column": ("delete_column", "column", 0),
}


class CoresPanel(GridPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Finds and names the cores of a tissue microarray.")
        self.naming = Form(Naming)
        self.summary = text_label()
        self.table = TableView("Click a row to go to its core. Shift or Ctrl selects several.", 6)
        self.listed: Grid | None = None
        self.syncing = False
        self._shown = QTimer(self, singleShot=True, timeout=lambda: self.guarded(lambda: self.grid and self.tie()))
        self.body.add(self.source)
        self.body.row(
            self.button("Find cores", "Find the cores. Your edits, names and cases are kept.", self.find),
            self.button("Import map…", "Preview case IDs from CSV, TSV, XLSX or .qpmap.", lambda: self.maps.choose()),
            self.button("Score…", "Open Area scores, for the LI and QS of these cores.", self.open_scores),
        )
        self.maps = MapImport(self)
        self.body.add(self.maps, self.summary, self.table)
        self.body.row(
            self.button("Missing", "Mark the selected cores as missing, or as found.", lambda: self.mark("missing")),
            self.button("Exclude", "Give the selected cores no score, or undo it.", lambda: self.mark("excluded")),
            self.button("Undo", "Take back the last change to these cores.", self.undo),
        )
        self.body.add(self.button("Compare sections", "Show the core in every open section, or stop.", self.compare))
        self._add_editing()
        self.body.fold("Names", "The naming scheme, and the corner that it starts from.").add(*self.naming.others())
        self._add_files()
        self.naming.on_change(lambda: self.guarded(self._rename))
        self.source.widget.changed.connect(lambda: self.guarded(self.source_changed))
        self.table.picked.connect(lambda row: self.act(self.go_to, row))
        self.table.selectionModel().selectionChanged.connect(self._select_shapes)
        self.listen(self.session.changed, self.refresh)
        self.guarded(self.source_changed)

    def _add_editing(self) -> None:
        self.line = choice_box("At the core", "A change to the selected core's row or column.", list(LINES))
        self.case = widgets.LineEdit(label="Case", tooltip="The case ID for the selected cores.")
        editing = self.body.fold("Edit", "Move and add cores, insert rows, and type case IDs.")
        editing.row(
            self.button("Move or delete", "Drag cores or their handles. Delete removes.", lambda: self.tool("select")),
            self.button("Add", "Click where a core lies, or drag its outline.", lambda: self.tool("add_ellipse")),
        )
        editing.add(
            self.line, self.button("Insert or delete", "Later cores are renamed; cases stay.", self.change_line)
        )
        editing.add(self.case, self.button("Set case", "Give the selected cores this case ID.", self.set_case))

    def _add_files(self) -> None:
        field = CoreSearch.model_fields["diameter"]
        self.diameter = widgets.SpinBox(label=field.title, max=20_000, step=100, tooltip=field.description)
        self.diameter.native.setSpecialValueText("measured")
        files = self.body.fold("Files and core size", "Save, load and export the cores, or state their diameter.")
        files.row(
            self.button("Save…", "Save the cores with their names, marks and cases.", self.save),
            self.button("Load…", "Put saved cores in place of these.", self.load),
            self.button("For QuPath…", "Write the cores as GeoJSON.", self.export),
        )
        files.add(
            self.diameter, self.button("Start again", "Drop all edits, and find afresh.", lambda: self.find(False))
        )

    def source_changed(self) -> None:
        self.maps.discard()
        self.refresh()
        self._shown.start(0)  # not while napari is adding or removing the layer that changed the choice

    def refresh(self) -> None:
        entry = self.entry
        grid = self.grid
        if grid is not self.listed:
            self.listed = grid
            scrolled = self.table.verticalScrollBar().value()
            table = grid and grid.table.assign(state=[state_of(core) for core in grid.cores])
            self.table.set_table(table, ("core", "case", "tissue", "state"))
            self.table.verticalScrollBar().setValue(scrolled)
            self.naming.value = grid.naming if grid else self.naming.value
            self.guarded(self.maps.preview)
        text = _summary(grid) if grid else ""
        study = self.session.study
        if (
            entry
            and entry.is_control
            and entry.batch
            and study.state(study.batch(entry.batch, entry.marker)) == "stale"
        ):
            text += " This control has changed, so the batches will be fitted again before the next score."
        self.summary.setText(text)

    # Actions

    def find(self, keep: bool = True) -> None:
        """On the scan, as the study does, so that a control's cores and its batch's fit stay as they are."""
        layer = self.source.value
        slide = self.slide_of(self.source)
        naming = self.naming.value
        scan = next((each for each in self.session.alike(layer) if not as_slide(each).origin), layer)
        slide = as_slide(scan)
        previous = self.grid if keep else None
        diameter = self.diameter.value or None
        search = call("iso.find_cores", scan, diameter=diameter, previous=previous and Code("grid"))
        named = "" if previous or naming == Naming() else call(".named", **dict(naming))
        lines = [self.lead()] if previous else []
        lines.append(f"grid = {search}{named}")

        def done(found: Grid) -> None:
            entry = self.session.find(layer)
            now = entry.grid if entry and keep else None  # it may have been edited meanwhile
            self.put(now.refreshed(found) if now else found.replace(naming=naming), *lines, layer=layer)
            self.say("Check the circles; grey ones are missing cores. To correct them, unfold Edit.")
            if not (now or self.session.layout):
                look_at(self.viewer, layer, shapely.box(0, 0, *slide.shape[::-1]))

        self.run(lambda: find_cores(slide, diameter=diameter), done)

    def tool(self, mode: str) -> None:
        layer = self.tie().layer
        self.viewer.layers.selection.active = layer
        layer.visible = True
        layer.mode = mode

    def selection(self) -> list[str]:
        grid = self.needed_grid()
        ids = self.tie().selection
        if not (names := [name for name, core in grid.items() if core.id in ids]):
            raise IsostainError("No core is selected. Click one in the table or on the slide.")
        return names

    def mark(self, what: str) -> None:
        names = self.selection()
        grid = self.needed_grid()
        self.edit("mark", names, **{what: not all(getattr(grid.core(name), what) for name in names)})

    def undo(self) -> None:
        (tie := self.tie()).undo()
        self.did(f"{code(tie.layer)}.cores.undo()")
        self.say()

    def set_case(self) -> None:
        self.edit("set_case", self.selection(), self.case.value.strip())

    def change_line(self) -> None:
        method, axis, after = LINES[self.line.value]
        self.edit(method, getattr(self.needed_grid().core(self.selection()[0]), axis) + after)
        self.say("Cores have new names, and keep their cases. If the cases came from a map, import it again.")

    def _rename(self) -> None:
        if self.grid:
            self.edit("named", **dict(self.naming.value))

    def open_scores(self) -> None:
        self.needed_grid()
        self.session.study = self.session.study.edit(self.session.entry(self.source.value).name, use_grid=True)
        self.session.page_wanted.emit("Area scores")

    def save(self) -> None:
        grid = self.needed_grid()
        if path := self.ask_save("Save the cores", self.source.value.name, {"Cores": ".grid.json"}):
            grid.save(path, overwrite=True)
            self.did(self.lead(), call("grid.save", path, overwrite=True))
            self.say(f"Saved {path.name}.")

    def load(self) -> None:
        self.slide_of(self.source)
        if path := self.ask_open("Load cores", "Cores (*.json)"):
            self.put(grid := Grid.load(path), f"grid = {call('iso.Grid.load', path)}")
            own = as_slide(self.source.value).path
            if grid.scan and own and grid.scan != own.name:
                self.say(f"These cores were found on {grid.scan}. Check that they lie on the tissue.")

    def export(self) -> None:
        grid = self.needed_grid()
        if path := self.ask_save("Export the cores", f"{self.source.value.name} cores", {"For QuPath": ".geojson"}):
            write_geojson(grid, path, True)
            self.did(self.lead(), call("iso.write_geojson", Code("grid"), path, overwrite=True))
            self.say(f"Wrote {path.name}. In QuPath: File > Import objects from file.")

    # Picking

    def sections(self, layers: list[Any]) -> list[Any]:
        """Those of some layers that may show this slide's block, the slide first. Controls go with controls."""
        own = self.session.entry(self.source.value)
        entries = {layer: self.session.find(layer) for layer in layers}
        alike = [layer for layer, entry in entries.items() if entry and entry.grid and entry.control == own.control]
        return sorted(alike, key=lambda layer: entries[layer] is not own)

    def _show(self, name: str, layers: list[Any]) -> None:
        show_core(name, layers, self.viewer)
        self.did(call("iso.show_core", name, layers, Code("viewer")))
        self.say()

    def go_to(self, row: int) -> None:
        name = self.needed_grid().names[row]
        layout = self.session.layout
        beside = self.sections(layout.anchors) if layout else []
        self._show(name, beside if beside and self.session.find(beside[0]) is self.entry else [self.source.value])

    def compare(self) -> None:
        if self.ended_layout():
            return
        grid = self.needed_grid()
        names = {entry.name for entry in map(self.session.find, self.source.layers) if entry}
        layers = self.sections([self.session.layers_of(name)[-1] for name in self.session.study.names if name in names])
        if len(layers) < 2:
            raise IsostainError("No other open slide has cores. Open another section of the block, and find its cores.")
        first = next((name for name, core in grid.items() if not core.missing), grid.names[0])
        self._show(self.selection()[0] if self.tie().selection else first, layers)
        self.laid_out("Click a row for another core, or the button again to go back to one view.")

    def _select_shapes(self) -> None:
        if (grid := self.listed) and not self.syncing:
            self.syncing = True
            self.guarded(lambda: self.tie().select([grid.cores[row].id for row in self.table.selected]))
            self.syncing = False

    def cores_selected(self) -> None:
        tie = None if self.source.value is None else core_layer(self.session, self.source.value, make=False)
        if tie and self.listed and not self.syncing:
            self.syncing = True
            ids = set(tie.selection)
            self.table.clearSelection()
            self.table.select([row for row, core in enumerate(self.listed.cores) if core.id in ids])
            self.syncing = False


def _summary(grid: Grid) -> str:
    states = [state_of(core) for core in grid.cores]
    marked = "".join(f", {states.count(each)} {each}" for each in ("missing", "excluded") if each in states)
    cases = len({core.case for core in grid.cores} - {""})
    return f"{grid.shape[0]} rows × {grid.shape[1]} columns: {states.count('')} to score{marked}." + (
        f" Cases: {cases}." if cases else ""
    )

"""The *Texture* tab of *Teach*."""

from functools import partial
from typing import Any

from magicgui import widgets

from ...base.tables import write_table
from ...classify.texture import TextureModel, Textures, TextureSettings, train_texture
from ...plots.cells import draw_nearest
from ...study.job import SlideJob
from ..controls.forms import Form
from ..controls.plot_view import PlotView
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call
from ..controls.sections import Section, text_label
from ..controls.tables import TableView
from ..controls.trainer import Trainer
from ..showing import show


class TextureTab:
    kind = "texture"
    columns = ("label", "agreement")

    def __init__(self, panel: ScoringPanel, page: Section) -> None:
        self.panel = panel
        self.page = page
        self.form = Form(TextureSettings, ["mask_nuclei"])
        self.found: tuple[Textures, list[str]] | None = None  # a folder's answers, and their Python
        field = TextureSettings.model_fields["k"]
        self.k = widgets.SpinBox(label=field.title, tooltip=field.description, max=99)
        self.k.native.setSpecialValueText("the best")
        self.mpp = widgets.FloatSpinBox(label="Pixel size (µm)", tooltip="Of the folders' images.", max=100, step=0.01)
        self.mpp.native.setDecimals(4)
        self.mpp.native.setSpecialValueText("as the files state")
        page.add(text_label("Train asks for a folder that holds one folder of images for each class."))
        page.add(self.form["mask_nuclei"])
        page.fold().add(self.k, self.mpp)
        self.trainer = Trainer(panel, page, "texture_model", TextureModel, self._training, _verdict)
        page.row(
            panel.button("Classify regions", "Use the model for this marker, on this slide's regions.", self.classify),
            panel.button("Classify a folder…", "Classify each image in a folder.", self.classify_folder),
        )
        self.nearest = PlotView(panel, "Nearest examples", 115, "The chosen row, then the examples nearest to it.")
        self.answers = TableView("Click a row to see its nearest examples.")
        self.export = panel.button("Export the folder's answers…", "Write them as CSV or XLSX.", self.export_folder)
        page.add(self.nearest, self.answers, self.export)
        self.export.native.setVisible(False)
        self.answers.picked.connect(lambda row: self.explain(self.found and self.found[0], row))

    def _training(self) -> Any:
        if not (folder := self.panel.ask_folder("Choose the folder that holds a folder for each class")):
            return None
        options: dict[str, Any] = {
            "mask_nuclei": self.form.value.mask_nuclei,
            "mpp": self.mpp.value or None,
            "k": self.k.value or None,
        }
        return partial(train_texture, folder, **options), [f"model = {call('iso.train_texture', folder, **options)}"]

    def python(self) -> list[str]:
        return ["result = iso.TextureModel.load(job.marker.texture_model.path).classify(job.slide, job.regions)"]

    def classify(self) -> None:
        self.trainer.use()
        self.page.turn_to()
        self.panel.score()

    def scored(self, job: SlideJob, found: Textures) -> None:
        show(found, self.panel.viewer)
        self._list(None)
        self.explain(found, 0)

    def explain(self, found: Textures | None, row: int) -> None:
        self.nearest.plot(partial(draw_nearest, found, row) if found else None)

    def classify_folder(self) -> None:
        model = self.trainer.needed()
        mpp = self.mpp.value or None
        if folder := self.panel.ask_folder("Choose a folder of images"):
            script = [f"result = {call(f'{self.trainer.code()}.classify', folder, mpp=mpp)}"]
            self.panel.run(partial(model.classify, folder, mpp=mpp), lambda found: self._list((found, script)), script)

    def _list(self, found: tuple[Textures, list[str]] | None) -> None:
        self.found = found
        self.answers.set_table(found[0].table if found else None, ("image", *self.columns, "note"))
        self.export.native.setVisible(found is not None)
        self.explain(found[0] if found else None, 0)

    def export_folder(self) -> None:
        panel = self.panel
        formats = {"Table": ".csv", "Workbook": ".xlsx"}
        if self.found and (path := panel.ask_save("Export the answers", "textures", formats)):
            write_table(self.found[0], path, overwrite=True)
            panel.did(*self.found[1], call("iso.write_table", Code("result"), path, overwrite=True))
            panel.say(f"Wrote {path.name}.")


def _verdict(model: TextureModel) -> str:
    (row,) = model.table.query("used").itertuples()
    return f"Leave-one-out accuracy {row.accuracy:.0f} % on {len(model.names)} examples, with k = {row.k}."

"""The class of each region's texture."""

import pandas as pd

from ...classify.texture import TextureModel, Textures
from ...slides.regions import Regions
from ..analysis import Analysis
from ..files import model_path
from ..prepared import PreparedSlide
from ..records import Marker


class TextureAnalysis(Analysis[Textures]):
    name = "texture"
    settings_field = "texture_model"
    prefix = "texture_"
    main_columns = ("label",)

    def run(self, slide: PreparedSlide, regions: Regions) -> Textures:
        return TextureModel.given(model_path(slide.marker.texture_model)).classify(slide.slide, regions)

    def summary(self, result: Textures) -> pd.DataFrame:
        labels = result.table.label
        return pd.DataFrame({"label": [" or ".join(labels[labels != ""].mode())]})

    def headline(self, row: pd.Series, marker: Marker) -> str:
        return row.label if isinstance(row.get("label"), str) else ""

    def describe(self, marker: Marker) -> str:
        return "Texture was classified by discrete wavelet frames and the nearest of the user's examples."


TEXTURE = TextureAnalysis()

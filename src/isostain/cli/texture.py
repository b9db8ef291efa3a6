"""``isostain texture``."""

from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import IsostainError
from ..base.files import check_output
from ..classify.texture import Textures, TextureSettings, images_of, train_texture
from ..study.analyses.texture import TEXTURE
from ..study.job import SlideJob
from ..study.records import Marker
from .common import progress_bar, with_settings
from .options import Out, Preparation
from .outputs import Outputs
from .studies import CommandStudy, file_of
from .teaching import save_taught


@with_settings
def command(
    sources: Annotated[
        list[Path], typer.Argument(help="Images, or folders of them. With --train, one folder of a folder a class.")
    ],
    settings: TextureSettings,
    given: Preparation,
    out: Out = None,
    train: Annotated[Path | None, typer.Option(help="Learn from the folder, and save the model here.")] = None,
    model: Annotated[Path | None, typer.Option(help="A taught texture model to apply.")] = None,
) -> None:
    """Teach a classifier of texture (--train), or apply one (--model) to images or their regions."""
    if train and not model:
        if sources[1:] or not sources[0].is_dir() or given != Preparation(mpp=given.mpp, overwrite=given.overwrite):
            raise IsostainError("Teaching takes whole images as they are. Give one folder, with a folder a class.")
        inputs = list(sources[0].glob("*/*"))
        check_output(train, given.overwrite, inputs)
        with progress_bar():
            taught = train_texture(sources[0], mpp=given.mpp, **dict(settings))
        save_taught(taught, train, given.overwrite, inputs)
        return
    if train or not model or settings != TextureSettings():
        raise IsostainError("Give either --train with its settings, or --model, which keeps those it was taught with.")
    images = [image for source in sources for image in images_of(source)]
    outputs = Outputs(images, given, out, "texture", [".geojson"] if given.regions else [], [model])
    study = CommandStudy(images, given, Marker(texture_model=file_of(model), focus=None))

    def write(job: SlideJob, textures: Textures) -> None:
        if given.regions:
            outputs.write_objects(job.name, textures)

    outputs.finish({"by region": study.score(TEXTURE.name, write)["by region"]}, study.problems)

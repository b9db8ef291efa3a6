"""What the commands share: options made from declared settings, the progress bar, and matching to a target."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ..base.errors import IsostainError
from ..base.progress import watch
from ..base.values import Value
from ..slides.readers import ListedScan
from ..stains.stain_sets import StainChoice
from ..study.fields import chosen_scans

SHEETS = (".csv", ".tsv", ".xlsx")
Mpp = Annotated[float | None, typer.Option(help="µm per pixel, overriding what the files state.")]
PLANE_HELP = "The focal plane, from 0. By default each file's marked or middle one."
ICC_HELP = "Convert the slides to sRGB by their embedded ICC profiles, as a scanner's viewer does."
BLANK_HELP = "An image of bare glass from the same camera, by which uneven light is divided out."
Blank = Annotated[Path | None, typer.Option(help=BLANK_HELP)]
Plane = Annotated[int | None, typer.Option(help=PLANE_HELP)]
Icc = Annotated[bool, typer.Option("--icc", help=ICC_HELP)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier outputs. Inputs are never replaced.")]
Coded = Annotated[
    bool,
    typer.Option("--coded/--real-names", help="Code slides and cases in the report, with the key in NAME.key.csv."),
]
RegionsFile = Annotated[Path | None, typer.Option("--regions", help="A file of outlines, such as QuPath's GeoJSON.")]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each parameter that is annotated with a settings class into one option for each of its fields."""
    parameters = []
    models = {}
    for parameter in inspect.signature(command).parameters.values():
        model = parameter.annotation
        if not (inspect.isclass(model) and issubclass(model, Value)):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        models[parameter.name] = model
        for name, field in model.model_fields.items():
            flags = [f"--{name.replace('_', '-')}"] if field.default is False else []
            kind = list[str] if field.annotation == tuple[str, ...] else field.annotation  # an option to repeat
            kind = str if kind == StainChoice else kind  # a name, or the path of a profile
            annotation = Annotated[kind, typer.Option(*flags, help=field.description)]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(name, parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
            )

    @functools.wraps(command)
    def expanded(context: typer.Context, **options: Any) -> None:
        settings = {}
        for key, model in models.items():
            values = {name: options.pop(name) for name in model.model_fields}
            settings[key] = model(**{name: value for name, value in values.items() if _was_typed(context, name)})
        command(**options, **settings)

    parameters.append(inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context))
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _was_typed(context: typer.Context, option: str) -> bool:
    """A value that was typed overrules a preset or a model, even if it is the option's default."""
    source = context.get_parameter_source(option)
    return source is not None and source.name != "DEFAULT"


@contextmanager
def progress_bar() -> Iterator[None]:
    """A bar for each running task, with the time left. It shows only on a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    bars: dict[str, TaskID] = {}

    def advance(task: str, done: int, total: int) -> None:
        if task not in bars:
            bars[task] = progress.add_task(task, total=total)
        progress.update(bars[task], completed=done)
        if done >= total:
            progress.remove_task(bars.pop(task))
        elif task == "All slides" and done and not console.is_terminal:  # a log gets a line a slide
            spent = next(each.elapsed for each in progress.tasks if each.id == bars[task]) or 0
            console.print(f"{done / total:.0%} done, about {spent * (total - done) / done / 60:.0f} min left")

    with (
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
        watch(advance),
    ):
        yield


def by_name(slides: Sequence[Path]) -> dict[str, ListedScan]:
    """Each scan of the files, and each DICOM series, under the name that its outputs get."""
    scans = chosen_scans(slides)
    seen = set()
    for name in (scan.name for scan in scans):
        if name.casefold() in seen:
            raise IsostainError(f"Two slides are named {name}, so one's output would replace the other's. Rename one.")
        seen.add(name.casefold())
    return {scan.name: scan for scan in scans}

"""The commands' options and their help. A command takes a group by naming its class as a parameter's type.

`workflows.options` has the same names, as keywords, and checks their values.
"""

# ruff: noqa: RUF009

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

_DATA = "A table, a folder or zip of images, or - for standard input."
Data = Annotated[str, Argument(metavar="DATA", help=_DATA)]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file from nearkin fit or nearkin.save.")]
_VALUES = "One case, in place of DATA: 40920,8.3,0.95 or name=value pairs."
Values = Annotated[str | None, Option("--values", metavar="TEXT", help=_VALUES)]
_TABLE_FILE = "Write a .csv, .tsv, .jsonl or .parquet file."
TableFile = Annotated[str | None, Option("-o", "--output", metavar="FILE", help=_TABLE_FILE)]
Device = Annotated[str, Option(metavar="NAME", help="cpu or cuda.")]
_THRESHOLD = "The probability from which a rarer class is the answer: 0.2, or CLASS=0.2."
Threshold = Annotated[str | None, Option(metavar="P", help=_THRESHOLD)]
_REPORT = "Also write the result as a page, with charts."
Report = Annotated[str | None, Option("--report", metavar="FILE.html", help=_REPORT)]
_SCHEDULER = "Run --plain on this Dask cluster. DATA is a folder of Parquet files."
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help=_SCHEDULER)]
AsJsonLines = Annotated[bool, Option("--json", help="Print a line of JSON for each row.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def panel(title: str) -> Callable[..., Any]:
    def option(form: str, help: str, default: Any = None, **settings: Any) -> Any:
        """A field of a group. `form` is the metavar, or the name of a switch."""
        names, metavar = ([form], None) if form.startswith("-") else (settings.pop("names", []), form)
        settings |= {"metavar": metavar, "help": help, "rich_help_panel": title, "show_default": False}
        return dataclasses.field(default=default, metadata={"option": Option(default, *names, **settings)})

    return option


_columns, _layout = panel("Columns (a name, or a position from 1)"), panel("If the file is misread")
_learning, _testing = panel("Learning"), panel("Testing")
_Task = Literal["classification", "regression"]


@dataclass(frozen=True, kw_only=True)
class RoleFlags:
    """What the columns of training data mean. The names are those of `nearkin.read`."""

    target: str | None = _columns("COL", "The column to predict.")
    task: _Task | None = _columns("TASK", "classification or regression.")
    ignore: list[str] | None = _columns("COL", "Leave these out: a,b or repeated.")
    id: list[str] | None = _columns("COL", "These name the rows, as ids do.")
    keep: list[str] | None = _columns("COL", "Use these, though they look like ids.")
    text: list[str] | None = _columns("COL", "Take these as categories.")
    free_text: list[str] | None = _columns("COL", "Compare these by their words, as sentences are.")
    group: str | None = _columns("COL", "Rows that share this value, such as a patient's, stay together.")
    time: str | None = _columns("COL", "Dates or numbers. Learn from earlier rows, test on later ones.")


@dataclass(frozen=True, kw_only=True)
class TableLayoutFlags:
    """How a table is written. The names are those of `nearkin.read`."""

    header: bool | None = _layout("--header/--no-header", "Whether the first row names the columns.")
    skip_rows: int | None = _layout("N", "Lines above the header or the data.", min=0)
    separator: str | None = _layout("CHAR", "One character, tab or space.")
    decimal: str | None = _layout("CHAR", "The decimal mark: . or ,")
    dates: Literal["day-first", "month-first"] | None = _layout("ORDER", "day-first or month-first.")
    missing: list[str] | None = _layout("TEXT", "A cell that means no value, such as -999.")
    encoding: str | None = _layout("NAME", "Such as utf-8, cp1250 or gbk.")
    format: str | None = _layout("NAME", "text, json, excel, parquet, arff, libsvm, numpy, idx or images.")
    sheet: str | None = _layout("NAME", "A spreadsheet's sheet, or an array of a .npz.")


@dataclass(frozen=True, kw_only=True)
class LayoutFlags(TableLayoutFlags):
    """For the commands that may also skip rows, and read arrays."""

    skip_bad_rows: bool | None = _layout("--skip-bad-rows", "Skip rows that do not fit, and list them.")
    labels: str | None = _layout("FILE", "The labels of an IDX or NumPy file.")


_named = functools.partial(_learning, "NAME", parser=str.lower)


@dataclass(frozen=True, kw_only=True)
class LearningFlags:
    """None stands for an option that the user left out."""

    plain: bool = _learning(
        "--plain", "Plain kNN: k=5, Euclidean, uniform and unscaled, unless given.", default=False
    )
    k: int | None = _learning("N", "How many neighbours vote.", names=["-k"], min=1)
    metric: str | None = _named("euclidean, manhattan, cosine, haversine (in degrees) and more.")
    weights: str | None = _named("uniform, distance and more.")
    scale: Literal["none", "minmax", "standard"] | None = _learning("NAME", "none, minmax or standard.")
    class_weight: str | None = _learning("WEIGHTS", "balanced, or as in sick=5,well=1.")
    threshold: str | None = _learning("P", _THRESHOLD)
    scoring: str | None = _named("Choose k and weights by this: balanced_accuracy, f1...")
    prototypes: int | None = _learning("N", "Keep only N typical examples, for a small model.", min=1)
    embed: str | None = _learning("MODEL", "Put free text or photographs through this pretrained model.")
    device: str = _learning("NAME", "cpu (the default) or cuda.", default="cpu")


@dataclass(frozen=True, kw_only=True)
class SamplingFlags:
    max_train: int | None = _learning("N", "Learn from a sample of N rows.", min=1)
    no_shuffle: bool = _learning("--no-shuffle", "Sample the first rows, and hold out the last.", False)
    seed: int = _learning("N", "Seeds every random choice (default 0).", default=0, min=0)


@dataclass(frozen=True, kw_only=True)
class TestingFlags:
    test: str | None = _testing("DATA", "Test on this file.")
    model: str | None = _testing("MODEL", "Test this saved model on DATA.")
    folds: int | None = _testing("N", "Test every row, in N folds (default 5, for small tables).", min=2)
    holdout: float | None = _testing("SHARE", "Test on this share of the rows (default 0.2, for others).")
    test_first: int | None = _testing("N", "Test on the first N rows.", min=1)
    max_test: int | None = _testing("N", "Test on a sample of N rows.", min=1)
    test_labels: str | None = _testing("FILE", "As --labels, for the test file.")
    test_sheet: str | None = _testing("NAME", "As --sheet, for the test file.")
    show_predictions: bool = _testing(
        "--show-predictions", "List each test row's predicted and true value.", default=False
    )


def keywords(*groups: Any) -> dict[str, Any]:
    """The options of some groups, as keywords of a workflow."""
    return {name: value for group in groups for name, value in vars(group).items()}


def check_one_input(paths: list[str], values: str | None) -> None:
    """Refuse both or neither of DATA and --values."""
    if bool(paths) == (values is not None):
        raise ValueError("give either a data file (- for standard input) or one case after --values.")


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option, and hand the command the dataclass."""
    groups: dict[str, Any] = {}
    flat = []
    for name, parameter in inspect.signature(command).parameters.items():
        parameter = parameter.replace(kind=parameter.KEYWORD_ONLY)
        if not dataclasses.is_dataclass(parameter.annotation):
            flat.append(parameter)
            continue
        groups[name] = parameter.annotation
        for it in dataclasses.fields(parameter.annotation):
            flat.append(parameter.replace(name=it.name, default=it.metadata["option"], annotation=it.type))

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{it.name: arguments.pop(it.name) for it in dataclasses.fields(group)})
        command(**arguments)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run

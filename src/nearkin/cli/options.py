"""Each option, defined once. A command takes a whole group by naming its class as a parameter's type."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

Data = Annotated[
    str, Argument(metavar="DATA", help="A table, a folder or zip of images, or - for standard input.")
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file from nearkin fit or nearkin.save.")]
Values = Annotated[
    str | None,
    Option(
        "--values", metavar="TEXT", help="One case, in place of DATA: 40920,8.3,0.95 or name=value pairs."
    ),
]
TableFile = Annotated[
    str | None,
    Option("-o", "--output", metavar="FILE", help="Write a .csv, .tsv, .jsonl or .parquet file."),
]
Device = Annotated[str, Option(metavar="NAME", help="cpu or cuda.")]
_THRESHOLD = "The probability from which a rarer class is the answer: 0.2, or CLASS=0.2."
Threshold = Annotated[str | None, Option(metavar="P", help=_THRESHOLD)]
Report = Annotated[
    str | None, Option("--report", metavar="FILE.html", help="Also write the result as a page, with charts.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run --plain on this Dask cluster. DATA is a folder of Parquet files."),
]
AsJsonLines = Annotated[bool, Option("--json", help="Print a line of JSON for each row.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _panel(title: str) -> Callable[..., Any]:
    def option(help: str, *names: str, **settings: Any) -> Any:
        return Option(*names, help=help, rich_help_panel=title, show_default=False, **settings)

    return option


_columns, _layout = _panel("Columns (a name, or a position from 1)"), _panel("If the file is misread")
_learning, _testing = _panel("Learning"), _panel("Testing")


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns of training data mean. The names are those of `nearkin.read`."""

    target: Annotated[str | None, _columns("The column to predict.", metavar="COL")] = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        _columns("classification or regression.", metavar="TASK"),
    ] = None
    ignore: Annotated[list[str] | None, _columns("Leave these out: a,b or repeated.", metavar="COL")] = None
    id: Annotated[list[str] | None, _columns("These name the rows, as ids do.", metavar="COL")] = None
    keep: Annotated[list[str] | None, _columns("Use these, though they look like ids.", metavar="COL")] = None
    text: Annotated[list[str] | None, _columns("Take these as categories.", metavar="COL")] = None
    group: Annotated[
        str | None, _columns("Rows that share this value, such as a patient's, stay together.", metavar="COL")
    ] = None
    time: Annotated[
        str | None, _columns("Dates or numbers. Learn from earlier rows, test on later ones.", metavar="COL")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How any file is written. The names are those of `nearkin.read`."""

    header: Annotated[
        bool | None, _layout("Whether the first row names the columns.", "--header/--no-header")
    ] = None
    skip_rows: Annotated[int | None, _layout("Lines above the header or the data.", min=0, metavar="N")] = (
        None
    )
    separator: Annotated[str | None, _layout("One character, tab or space.", metavar="CHAR")] = None
    decimal: Annotated[str | None, _layout("The decimal mark: . or ,", metavar="CHAR")] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None, _layout("day-first or month-first.", metavar="ORDER")
    ] = None
    missing: Annotated[
        list[str] | None, _layout("A cell that means no value, such as -999.", metavar="TEXT")
    ] = None
    encoding: Annotated[str | None, _layout("Such as utf-8, cp1250 or gbk.", metavar="NAME")] = None
    format: Annotated[
        str | None, _layout("text, excel, parquet, arff, libsvm, numpy, idx or images.", metavar="NAME")
    ] = None
    sheet: Annotated[str | None, _layout("A spreadsheet's sheet, or an array of a .npz.", metavar="NAME")] = (
        None
    )
    labels: Annotated[str | None, _layout("The labels of an IDX or NumPy file.", metavar="FILE")] = None


@dataclass(frozen=True, kw_only=True)
class Learning:
    """None stands for an option that the user left out."""

    plain: Annotated[
        bool, _learning("Textbook kNN: k=5, Euclidean, uniform and unscaled, unless given.", "--plain")
    ] = False
    k: Annotated[int | None, _learning("How many neighbours vote.", "-k", min=1, metavar="N")] = None
    metric: Annotated[
        str | None,
        _learning(
            "euclidean, manhattan, cosine, haversine (in degrees) and more.", metavar="NAME", parser=str.lower
        ),
    ] = None
    weights: Annotated[
        str | None, _learning("uniform, distance and more.", metavar="NAME", parser=str.lower)
    ] = None
    scale: Annotated[
        Literal["none", "minmax", "standard"] | None, _learning("none, minmax or standard.", metavar="NAME")
    ] = None
    class_weight: Annotated[str | None, _learning("balanced, or as in sick=5,well=1.", metavar="WEIGHTS")] = (
        None
    )
    threshold: Annotated[str | None, _learning(_THRESHOLD, metavar="P")] = None
    scoring: Annotated[
        str | None,
        _learning("Choose k and weights by this: balanced_accuracy, f1...", metavar="NAME", parser=str.lower),
    ] = None
    prototypes: Annotated[
        int | None, _learning("Keep only N typical examples, for a small model.", min=1, metavar="N")
    ] = None
    device: Annotated[str, _learning("cpu (the default) or cuda.", metavar="NAME")] = "cpu"


@dataclass(frozen=True, kw_only=True)
class Sampling:
    max_train: Annotated[int | None, _learning("Learn from a sample of N rows.", min=1, metavar="N")] = None
    no_shuffle: Annotated[
        bool, _learning("Sample the first rows, and hold out the last.", "--no-shuffle")
    ] = False
    seed: Annotated[int, _learning("Seeds every random choice (default 0).", min=0, metavar="N")] = 0


@dataclass(frozen=True, kw_only=True)
class Testing:
    test: Annotated[str | None, _testing("Test on this file.", metavar="DATA")] = None
    model: Annotated[str | None, _testing("Test this saved model on DATA.", metavar="MODEL")] = None
    folds: Annotated[
        int | None, _testing("Test every row, in N rounds (default 5, for small tables).", min=2, metavar="N")
    ] = None
    holdout: Annotated[
        float | None, _testing("Test on this share of the rows (default 0.2, for others).", metavar="SHARE")
    ] = None
    test_first: Annotated[int | None, _testing("Test on the first N rows.", min=1, metavar="N")] = None
    max_test: Annotated[int | None, _testing("Test on a sample of N rows.", min=1, metavar="N")] = None
    test_labels: Annotated[str | None, _testing("As --labels, for the test file.", metavar="FILE")] = None
    test_sheet: Annotated[str | None, _testing("As --sheet, for the test file.", metavar="NAME")] = None
    show_predictions: Annotated[
        bool, _testing("List each test row's predicted and true value.", "--show-predictions")
    ] = False


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(
                **{field.name: arguments.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**arguments)

    flat = [
        field.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for p in parameters
        for field in (inspect.signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run

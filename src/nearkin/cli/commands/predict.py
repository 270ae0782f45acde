from itertools import chain
from typing import Annotated

from typer import Argument, Option

from nearkin.cli.options import (
    AsJsonLines,
    Device,
    LayoutFlags,
    ModelFile,
    TableFile,
    Threshold,
    Values,
    check_one_input,
    keywords,
)
from nearkin.cli.progress import counting_rows
from nearkin.workflows import options

_FILES = "Tables, pictures, folders of pictures, or - for standard input."
_COVERAGE = "For regression: the share of true values that intervals hold."


def run(
    model_file: ModelFile,
    layout: LayoutFlags,
    data: Annotated[list[str] | None, Argument(metavar="DATA", help=_FILES)] = None,
    values: Values = None,
    output: TableFile = None,
    coverage: Annotated[float, Option(metavar="SHARE", help=_COVERAGE)] = 0.9,
    threshold: Threshold = None,
    device: Device = "cpu",
    as_json: AsJsonLines = False,
) -> None:
    """Add a prediction, and how sure it is, to each row of a file.

    \b
    Examples:
      nearkin predict wine.nearkin new-wines.xlsx -o predicted.csv
      nearkin predict dating.nearkin --values 40920,8.3,0.95
      nearkin predict digits.nearkin my-seven.png
      cat rows.csv | nearkin predict wine.nearkin - --json
    """
    check_one_input(paths := data or [], values)
    options.check_share("coverage", coverage, example=0.9)
    from nearkin.cli.destination import Destination
    from nearkin.cli.show_predictions import has_decimal_commas, show_answer, show_answers
    from nearkin.workflows import loading, predicting
    from nearkin.workflows.model import Model

    destination = Destination(output, as_json, [model_file, layout.labels, *paths])
    model = predicting.ready_to_predict(Model.load(model_file), device, threshold)
    reading = options.Layout(**keywords(layout))
    later = loading.load_queries(paths, model.schema, reading)
    first = next(later) if values is None else loading.load_typed_row(values, model.schema, reading)
    batches = chain([first], later)
    if values is not None and destination.is_default:
        show_answer(str(first.target), predicting.answer_one(model, first, coverage), coverage)
        return
    counted = batches if destination.is_terminal else counting_rows("Predicting", batches)
    answered = predicting.predictions(model, counted, coverage)
    if not destination.keeps_types:
        answered = ((rows, predicting.as_written(answers, model.schema)) for rows, answers in answered)
    if destination.is_terminal:
        show_answers(answered)
    else:
        tables = (predicting.beside_input(*pair, typed=destination.keeps_types) for pair in answered)
        destination.write(tables, semicolons=has_decimal_commas(first))

from itertools import chain
from typing import Annotated

from typer import Argument, Option

from nearkin.cli.options import AsJsonLines, Device, Layout, ModelFile, TableFile, Threshold, Values
from nearkin.cli.startup import learning_code

_FILES = "Tables, pictures, folders of pictures, or - for standard input."
_COVERAGE = "For regression: the share of true values that intervals hold."


def run(
    model_file: ModelFile,
    layout: Layout,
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
    from nearkin.cli import loading
    from nearkin.cli.destination import Destination

    paths = data or []
    loading.check_cases(paths, values)
    if not 0 < coverage < 1:
        raise ValueError(f"--coverage is a share between 0 and 1, such as 0.9, not {coverage:g}.")
    destination = Destination(output, as_json, [model_file, layout.labels, *paths])

    with learning_code():
        from nearkin.cli import models, predicting
        from nearkin.cli.progress import counting_rows

        model = models.load_predictor(model_file, device, threshold)
        batches = loading.load_cases(paths, values, model.schema, layout)
        batches = chain([first := next(batches)], batches)
        if values is not None and destination.is_default:
            answer = predicting.answer_one(model, first, coverage)
            predicting.show_answer(str(first.target), answer, coverage)
        elif destination.is_terminal:
            predicting.show_answers(predicting.predictions(model, batches, coverage))
        else:
            answered = predicting.predictions(model, counting_rows("Predicting", batches), coverage)
            tables = (predicting.beside_input(*pair, typed=destination.keeps_types) for pair in answered)
            destination.write(tables, semicolons=predicting.has_decimal_commas(first))

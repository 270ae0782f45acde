from typing import Annotated

from typer import Argument, Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, LayoutFlags, ModelFile, Values, check_one_input, keywords
from nearkin.workflows import options

Case = Annotated[str | None, Argument(metavar="DATA", help="A table, a picture, or a folder of pictures.")]
_COVERAGE = 0.9
_ROW = "Which row or picture, from 1. A header does not count."
Row = Annotated[int | None, Option(min=1, metavar="N", help=_ROW)]


def run(
    model_file: ModelFile,
    layout: LayoutFlags,
    data: Case = None,
    row: Row = None,
    values: Values = None,
    as_json: AsJson = False,
) -> None:
    """Show the training rows behind one prediction.

    \b
    Examples:
      nearkin explain wine.nearkin new-wines.csv --row 12
      nearkin explain dating.nearkin --values 40920,8.3,0.95
      nearkin explain digits.nearkin my-seven.png
    """
    check_one_input([data] if data else [], values)
    from nearkin.cli.show_explanation import show_neighbors
    from nearkin.cli.show_predictions import show_answer
    from nearkin.workflows import explaining, loading, predicting
    from nearkin.workflows.model import Model

    model, reading = predicting.ready_to_predict(Model.load(model_file)), options.Layout(**keywords(layout))
    if values is None:
        case = explaining.pick_row(loading.load_queries([data], model.schema, reading), row)
    else:
        case = explaining.pick_row([loading.load_typed_row(values, model.schema, reading)], row)
    answer, [explanation] = (
        predicting.answer_one(model, case, _COVERAGE),
        explaining.explain_dataset(model, case),
    )
    evidence = explaining.as_json(model, explanation)
    if as_json:
        console.print_json({case.places.unit: case.places.positions.tolist()[0]} | answer | evidence)
    else:
        show_answer(str(case.target), answer, _COVERAGE)
        show_neighbors(model, case, explanation, evidence["neighbors"])

from typing import Annotated

from typer import Argument, Option

from nearkin.cli.options import AsJson, Layout, ModelFile, Values
from nearkin.cli.startup import learning_code

Case = Annotated[str | None, Argument(metavar="DATA", help="A table, a picture, or a folder of pictures.")]
_ROW = "Which row or picture, from 1. A header does not count."
Row = Annotated[int | None, Option(min=1, metavar="N", help=_ROW)]


def run(
    model_file: ModelFile,
    layout: Layout,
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
    from nearkin.cli import loading

    paths = [data] if data else []
    loading.check_cases(paths, values)

    with learning_code():
        from nearkin.cli import explaining, models

        model = models.load_predictor(model_file, "cpu")
        case = explaining.pick_row(loading.load_cases(paths, values, model.schema, layout), row)
        explaining.explain_case(model, case, as_json)

from typing import Annotated

from typer import Argument

from nearkin.cli import console
from nearkin.cli.options import AsJson, Layout, Roles
from nearkin.cli.startup import learning_code

DataOrModel = Annotated[str, Argument(metavar="DATA|MODEL", help="A data file, or a model file.")]


def inspect(data: DataOrModel, roles: Roles, layout: Layout, as_json: AsJson = False) -> None:
    """Show how a data file is read, or what a model learned.

    \b
    Examples:
      nearkin inspect wine.csv
      nearkin inspect survey.xlsx --sheet 2024 --target satisfied --json
      nearkin inspect wine.nearkin
    """
    from nearkin.io.model_files.container import is_model_file

    if is_model_file(data):
        _inspect_model(data, as_json)
    else:
        _inspect_data(data, roles, layout, as_json)


def _inspect_model(path: str, as_json: bool) -> None:
    with learning_code():
        from nearkin.cli import models
        from nearkin.cli.inspecting_models import describe_model, show_model

        report = describe_model(models.load(path))
    if as_json:
        console.print_json(report)
    else:
        show_model(path, report)


def _inspect_data(data: str, roles: Roles, layout: Layout, as_json: bool) -> None:
    from nearkin.cli import loading
    from nearkin.cli.inspecting_data import describe_data, show_data

    dataset = loading.read(data, roles, layout)
    report = describe_data(dataset)
    if as_json:
        console.print_json(report)
    else:
        show_data(dataset, report)

from typing import Annotated

from typer import Argument

from nearkin.cli.options import AsJson, Layout, Roles
from nearkin.cli.startup import learning_code

DataOrModel = Annotated[str, Argument(metavar="DATA|MODEL", help="A data file, or a model file.")]


def run(data: DataOrModel, roles: Roles, layout: Layout, as_json: AsJson = False) -> None:
    """Show how a data file is read, or what a model learned.

    \b
    Examples:
      nearkin inspect wine.csv
      nearkin inspect survey.xlsx --sheet 2024 --target satisfied --json
      nearkin inspect wine.nearkin
    """
    from nearkin.io.sniffing import is_model_file

    if is_model_file(data):
        with learning_code():
            from nearkin.cli.inspecting_models import inspect_model

            inspect_model(data, as_json)
    else:
        from nearkin.cli import inspecting_data, loading

        inspecting_data.inspect_data(loading.read(data, roles, layout), as_json)

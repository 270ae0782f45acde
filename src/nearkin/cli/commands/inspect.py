from typing import Annotated

from typer import Argument

from nearkin.cli import console
from nearkin.cli.options import AsJson, LayoutFlags, RoleFlags, keywords

DataOrModel = Annotated[str, Argument(metavar="DATA|MODEL", help="A data file, or a model file.")]


def run(data: DataOrModel, roles: RoleFlags, layout: LayoutFlags, as_json: AsJson = False) -> None:
    """Show how a data file is read, or what a model learned.

    \b
    Examples:
      nearkin inspect wine.csv
      nearkin inspect survey.xlsx --sheet 2024 --target satisfied --json
      nearkin inspect wine.nearkin
    """
    from nearkin.io.sniffing import is_model_file

    if is_model_file(data):
        from nearkin.cli.show_model import show_model
        from nearkin.workflows.describing import describe_model
        from nearkin.workflows.model import Model

        report = describe_model(Model.load(data))
        return console.print_json(report) if as_json else show_model(data, report)
    from nearkin.cli.show_data import show_data
    from nearkin.workflows import loading, options
    from nearkin.workflows.profiling import describe_data

    given = options.Roles(**keywords(roles)), options.Layout(**keywords(layout))
    rows = loading.noting_wild_targets(loading.read(data, *given, allows_one_column=True))
    report = describe_data(rows)
    return console.print_json(report) if as_json else show_data(rows, report)

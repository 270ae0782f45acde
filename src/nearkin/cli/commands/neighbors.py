from typing import Annotated

from typer import Option

from nearkin.cli import console
from nearkin.cli.options import AsJsonLines, Data, LayoutFlags, LearningFlags, RoleFlags, TableFile, keywords

_QUERY = "Find neighbours for this file's rows, not for DATA's own."


def run(
    data: Data,
    roles: RoleFlags,
    learning: LearningFlags,
    layout: LayoutFlags,
    query: Annotated[str | None, Option(metavar="DATA", help=_QUERY)] = None,
    output: TableFile = None,
    as_json: AsJsonLines = False,
) -> None:
    """List each row's k nearest rows (5 by default), with their distances.

    \b
    Examples:
      nearkin neighbors customers.csv -k 3 -o similar.csv
      nearkin neighbors shops.csv --query homes.csv -k 1 --metric haversine
    """
    from nearkin.cli.destination import Destination
    from nearkin.workflows.neighbors import neighbor_tables
    from nearkin.workflows.presenting import number

    destination = Destination(output, as_json, [data, query, layout.labels])
    tables = neighbor_tables(data, query, **keywords(roles, learning, layout))
    if not destination.is_terminal:
        destination.write(tables)
        return
    for table in tables:
        right = [at for at, dtype in enumerate(table.dtypes) if dtype.is_numeric()]
        console.table(table.columns, (list(map(number, row)) for row in table.iter_rows()), right)

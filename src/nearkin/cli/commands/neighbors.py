from typing import Annotated

from typer import Option

from nearkin.cli.options import AsJsonLines, Data, LayoutFlags, LearningFlags, RoleFlags, TableFile, keywords
from nearkin.cli.search_options import ComparingFlags, RuleFlags

_QUERY = "Find neighbours for this file's rows, not for DATA's own."
_COLUMNS = "Also give these columns of both rows: a,b or repeated, or '*' for all."


def run(
    data: Data,
    comparing: ComparingFlags,
    rules: RuleFlags,
    roles: RoleFlags,
    learning: LearningFlags,
    layout: LayoutFlags,
    query: Annotated[str | None, Option(metavar="DATA", help=_QUERY)] = None,
    columns: Annotated[list[str] | None, Option(metavar="COL", help=_COLUMNS)] = None,
    output: TableFile = None,
    as_json: AsJsonLines = False,
) -> None:
    """List each row's k nearest rows (5 by default), with their distances.

    \b
    Examples:
      nearkin neighbors customers.csv -k 3 -o similar.csv
      nearkin neighbors shops.csv --query homes.csv -k 1 --on lat,lon
      nearkin neighbors sales.csv --same type --before sold --columns price
    """
    from nearkin.cli.destination import Destination
    from nearkin.workflows.neighbors import neighbor_tables

    destination = Destination(output, as_json, [data, query, layout.labels])
    options = keywords(comparing, rules, roles, learning, layout)
    tables = neighbor_tables(data, query, destination.keeps_types, columns=columns, **options)
    destination.show_or_write(tables)

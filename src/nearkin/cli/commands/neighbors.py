from dataclasses import replace
from typing import Annotated

from typer import Option

from nearkin.cli.options import AsJsonLines, Data, Layout, Learning, Roles, TableFile
from nearkin.cli.startup import learning_code

_QUERY = "Find neighbours for this file's rows, not for DATA's own."


def run(
    data: Data,
    roles: Roles,
    learning: Learning,
    layout: Layout,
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
    from nearkin.cli import loading
    from nearkin.cli.destination import Destination

    if learning.weights or learning.prototypes:
        raise ValueError("neighbors holds no vote. Drop --weights and --prototypes.")
    destination = Destination(output, as_json, [data, query, layout.labels])
    rows = loading.announced(loading.read(data, roles, layout, needs_target=False))

    with learning_code():
        from nearkin.cli import neighboring

        k = neighboring.count(learning.k, rows, query is not None)
        layout = replace(layout, labels=None)
        queries = loading.load_cases([query], None, rows.schema, layout) if query else None
        tables = neighboring.pairs(neighboring.measure(rows, learning), rows, queries, k)
        if destination.is_terminal:
            for table in tables:
                neighboring.show_pairs(table)
        else:
            destination.write(tables)

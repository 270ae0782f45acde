from dataclasses import replace
from typing import Annotated

from typer import Option

from nearkin.cli.options import AsJsonLines, Data, Layout, Learning, Roles, TableFile
from nearkin.cli.startup import learning_code


def neighbors(
    data: Data,
    roles: Roles,
    learning: Learning,
    layout: Layout,
    query: Annotated[
        str | None, Option(metavar="DATA", help="Find neighbours for this file's rows, not for DATA's own.")
    ] = None,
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
    rows = loading.load_rows(data, roles, layout)

    with learning_code():
        from nearkin.cli import neighboring

        k = learning.k or max(1, min(5, len(rows) - (query is None)))
        neighboring.check_count(k, rows, query is not None)
        queries = (
            loading.load_cases([query], None, rows.schema, replace(layout, labels=None)) if query else None
        )
        tables = neighboring.pairs(neighboring.measure(rows, learning), rows, queries, k)
        if destination.is_terminal:
            for table in tables:
                neighboring.show_pairs(table)
        else:
            destination.write(tables)

from typing import Annotated

from typer import Argument, Option

from nearkin.cli import console
from nearkin.cli.options import AsJsonLines, TableFile, TableLayoutFlags, keywords
from nearkin.cli.search_options import ComparingFlags, JoinColumnFlags, RuleFlags

_UNIQUE = "Use each row of RIGHT at most once, at the least total distance."


def run(
    left: Annotated[str, Argument(metavar="LEFT", help="The table whose rows each get a partner.")],
    right: Annotated[str, Argument(metavar="RIGHT", help="The table that the partners come from.")],
    comparing: ComparingFlags,
    columns: JoinColumnFlags,
    rules: RuleFlags,
    layout: TableLayoutFlags,
    unique: Annotated[bool, Option("--unique", help=_UNIQUE)] = False,
    output: TableFile = None,
    as_json: AsJsonLines = False,
) -> None:
    """Give each row of LEFT the columns of its nearest row in RIGHT.

    \b
    Examples:
      nearkin join homes.csv shops.csv --on lat,lon --max-distance 5
      nearkin join ours.csv theirs.csv --on name=title --unique -o matched.csv
    """
    from nearkin.cli.destination import Destination
    from nearkin.workflows.join import match_rows

    destination = Destination(output, as_json, [left, right])
    matching = match_rows(left, right, unique=unique, **keywords(comparing, columns, rules, layout))
    destination.show_or_write([matching.to_polars(typed=destination.keeps_types)])
    for line in repr(matching.summary()).splitlines():
        console.notice(line)

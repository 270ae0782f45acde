"""The options of `neighbors` and `join`."""

# ruff: noqa: RUF009

from dataclasses import dataclass

from nearkin.cli.options import panel

_distance, _rules = panel("The distance"), panel("Which rows may be paired")


@dataclass(frozen=True, kw_only=True)
class ComparingFlags:
    on: list[str] | None = _distance(
        "COL", "Compare only these: a,b or repeated. name=title pairs two names."
    )
    column_weights: list[str] | None = _distance(
        "COL=N", "Count this column N times, as in price=2.", names=["--column-weight"]
    )


@dataclass(frozen=True, kw_only=True)
class JoinColumnFlags:
    ignore: list[str] | None = _distance("COL", "Do not compare these.")
    text: list[str] | None = _distance("COL", "Take these as text, though they look like numbers or dates.")
    free_text: list[str] | None = _distance("COL", "Compare these by their spelling, and not as categories.")


@dataclass(frozen=True, kw_only=True)
class RuleFlags:
    where: list[str] | None = _rules("RULE", "Only rows that meet this, such as 'price<300' or type=flat.")
    same: list[str] | None = _rules("COL", "Only rows with the same value in these columns.")
    different: str | None = _rules("COL", "Only rows with another value in this column.")
    before: str | None = _rules("COL", "Only rows with an earlier date, or a lower number, in this column.")
    max_distance: str | None = _rules("D", "Only rows at most this far. For dates or places, also 2h or 5km.")

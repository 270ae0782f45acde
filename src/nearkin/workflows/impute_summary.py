"""The account of an imputation: what was filled, and how well."""

from dataclasses import dataclass

from nearkin.io.errors import counted
from nearkin.workflows.presenting import Displayed, number


@dataclass(frozen=True, repr=False)
class ImputeSummary(Displayed):
    """What `impute` did. It prints as text, and displays as HTML in a notebook.

    Attributes
    ----------
    filled : dict
        The number of filled cells, for each column that has any.
    errors : dict
        For those columns, if enough rows could be held out: the "error" on their cells, and that of the mean
        or mode, the "baseline". The "measure" is "share wrong", "RMSE" or "RMSE in days".
    unfilled : dict
        Why each other column keeps its missing cells.

    Examples
    --------
    >>> rows = [{"rooms": n % 5, "area": 20 * (n % 5) if n else None} for n in range(50)]
    >>> _, summary = nearkin.impute(rows, return_summary=True)
    >>> summary.filled, summary.errors["area"]["error"]
    ({'area': 1}, 0.0)
    """

    filled: dict[str, int]
    errors: dict[str, dict[str, float | str]]
    unfilled: dict[str, str]

    def _display(self) -> tuple[str, dict[str, str], list[str]]:
        facts = {name: f"{count:,} filled" for name, count in self.filled.items()}
        for name, it in self.errors.items():
            error, baseline = (number(float(f"{it[key]:.3g}")) for key in ("error", "baseline"))
            plain = "mode" if it["measure"] == "share wrong" else "mean"
            facts[name] += f"; held-out {it['measure']} {error}, against {baseline} for the {plain}"
        return f"Filled {counted(sum(self.filled.values()), 'cell')}.", facts, []

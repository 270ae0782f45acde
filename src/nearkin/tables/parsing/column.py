"""The description of one column: its type, and how its values are written."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["number", "text", "boolean", "date", "vector"]
Role = Literal["feature", "target", "id", "ignored"]


@dataclass(frozen=True)
class Column:
    """What training data showed about a column, so that later data is parsed the same way.

    Model files hold these fields by name. The default of a field must mean what files without it meant.
    """

    name: str
    kind: Kind = "text"
    role: Role = "feature"
    # Numbers: the decimal mark, where the data showed one, and a unit such as "%" or "$".
    decimal: str | None = None
    unit: str = ""
    # Dates: a strptime pattern, where they were written as text.
    date_format: str | None = None
    # Text: whether "NA" is a category, and the commonest spelling of each category.
    keeps_na: bool = False
    spellings: list[str] = field(default_factory=list)
    # Text: other missing-value markers, such as "null", that are categories in this column.
    kept_markers: list[str] = field(default_factory=list)
    # Numbers: "magnitude" if 1.5K means 1500, or "clock" if 18:30 means that many seconds after midnight.
    notation: Literal["magnitude", "clock"] | None = None
    # Numbers: a value such as -999 that stands for a missing one.
    sentinel: float | None = None
    # Classes that are integers or booleans: how the file wrote each, such as {"1": "+1", "true": "TRUE"}.
    written_as: dict[str, str] = field(default_factory=dict)
    # Text: whether it is compared by its words, and not as categories.
    free_text: bool = False
    # Vectors: how many numbers each cell holds.
    width: int | None = None

"""How a file's columns were understood: what a model keeps in order to read later files alike."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

Kind = Literal["number", "text", "boolean", "date"]
Role = Literal["feature", "target", "id", "ignored"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "text"
    role: Role = "feature"
    # Numbers: the decimal mark, where the file showed one, and a unit such as "%" or "$".
    decimal: str | None = None
    unit: str = ""
    # Dates: a strftime pattern, where they were written as text.
    date_format: str | None = None
    # Text: whether "NA" is a code like any other, and the usual spelling of each category.
    keeps_na: bool = False
    spellings: list[str] = field(default_factory=list)
    # Text: other words for "no value", such as "null", that the file declared as categories.
    kept_markers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Schema:
    """Every column of the file, in order. For images, the label alone."""

    columns: list[Column]
    task: str | None = None
    named: bool = True
    image_shape: tuple[int, ...] | None = None
    missing: list[str] = field(default_factory=list)
    # The code page of a text file that was not Unicode. A short file is too little to guess from.
    code_page: str | None = None
    # Whether the features are held as a sparse matrix.
    sparse: bool = False
    # Pictures: the value that means white. With None, 16-bit pixels are cut to their high byte.
    white_level: int | None = None

    @property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.role == "feature"]

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.role == "target"), None)

    def names_for(self, numbered: list[str]) -> list[str]:
        """The features that an estimator, given a bare matrix, calls x0, x1 and so on."""
        names = self.feature_names
        return [names[int(name.removeprefix("x"))] for name in numbered]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        return {**vars(self), "columns": [dict(vars(column)) for column in self.columns]}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        shape = values["image_shape"]
        columns = [Column(**column) for column in values["columns"]]
        return cls(**{**values, "columns": columns, "image_shape": tuple(shape) if shape else None})

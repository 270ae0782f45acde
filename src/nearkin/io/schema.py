"""How a file's columns were understood: what a model keeps in order to read later files alike."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from nearkin.tables.parsing.column import Column as Column
from nearkin.tables.parsing.column import Kind as Kind
from nearkin.tables.parsing.column import Role as Role

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Schema:
    """The types and roles of a training file's columns, with which later files are read the same way.

    Attributes
    ----------
    columns : list of Column
        Every column of the file, in order. For images, the label alone. Each has a `name`, a `kind`
        ("number", "text", "boolean" or "date"), a `role` ("feature", "target", "id" or "ignored"), and its
        `decimal` mark, `unit`, `date_format` and category `spellings`.
    task : {"classification", "regression"} or None
    named : bool
        Whether the file had a header.
    image_shape : tuple of int or None
        The shape of one image. None for a table.
    missing : list of str
        The user's own missing-value markers.
    code_page : str or None
        The encoding of a text file that was not Unicode. A short file is too little to guess it from.
    sparse : bool
        Whether the features are a sparse matrix.
    white_level : int or None
        The pixel value that means white. With None, 16-bit pixels are cut to their high byte.

    Examples
    --------
    >>> from pathlib import Path
    >>> from nearkin.io.schema import Schema
    >>> _ = Path("flats.csv").write_text("area,rent\\n47.5 m2,610.5\\n82.0 m2,990.5\\n")
    >>> schema = nearkin.read("flats.csv").schema
    >>> schema.feature_names, schema.features[0].unit, schema.target.name
    (['area'], 'm2', 'rent')
    >>> Schema.from_dict(schema.to_dict()) == schema
    True
    """

    columns: list[Column]
    task: str | None = None
    named: bool = True
    image_shape: tuple[int, ...] | None = None
    missing: list[str] = field(default_factory=list)
    code_page: str | None = None
    sparse: bool = False
    white_level: int | None = None

    @property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.role == "feature"]

    @property
    def is_text_alone(self) -> bool:
        """Whether the only feature is free text."""
        return [column.free_text for column in self.features] == [True]

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.role == "target"), None)

    def with_features(self, names: Container[str]) -> Self:
        """The same columns, with all other features ignored."""
        columns = [
            replace(it, role="ignored") if it.role == "feature" and it.name not in names else it
            for it in self.columns
        ]
        return replace(self, columns=columns)

    def names_for(self, numbered: list[str]) -> list[str]:
        """The names of the features that an estimator fitted on a plain matrix calls x0, x1 and so on."""
        names = self.feature_names
        return [names[int(name.removeprefix("x"))] for name in numbered]

    def labels_as_written(self, labels: "pl.Series") -> "pl.Series":
        """Classes as the training file spelled them, such as TRUE or +1, for output as text."""
        if not (self.target and self.target.written_as):
            return labels
        return labels.cast(str).replace(self.target.written_as)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {**vars(self), "columns": [dict(vars(column)) for column in self.columns]}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        shape = values["image_shape"]
        columns = [Column(**column) for column in values["columns"]]
        return cls(**{**values, "columns": columns, "image_shape": tuple(shape) if shape else None})

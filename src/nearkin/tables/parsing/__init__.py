"""Column types for files and data frames alike: text is parsed into numbers, dates, booleans or categories.

`infer` guesses a column's type, `conventions` its decimal mark or date order, and `convert` applies the
resulting `Column` to every cell. `column`, `errors` and `sentinels` do not import Polars.
"""

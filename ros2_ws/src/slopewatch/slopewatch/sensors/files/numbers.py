"""Numbers as people write them."""

from collections.abc import Callable, Iterable

import polars as pl

_GROUPS = r"^[-+]?[1-9]\d{0,2}(?:MARK\d{3})+"
# With a point, 1,234 and 1.234 are a thousand and one. With a comma, it is the other way round.
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_ONLY_COMMA = r"^[-+]?\d*,\d+(?:[eE][-+]?\d+)?$|" + _GROUPS.replace("MARK", r"\.") + r"(?:,\d*)?$"
_ONLY_POINT = r"^[-+]?\d*\.\d+(?:[eE][-+]?\d+)?$|" + _GROUPS.replace("MARK", ",") + r"(?:\.\d*)?$"


def _tidy(cells: pl.Series) -> pl.Series:
    ungrouped = cells.str.replace_all(r"(\d)[ '\u2019\u00a0\u202f](\d{3})", "${1}${2}")
    return ungrouped.str.replace("\u2212", "-", literal=True).str.strip_chars("'")


def parse_numbers(
    cells: pl.Series, decimal_mark: Callable[[str], str], commas_seen: bool
) -> pl.Series:
    """Null where a cell is no number. `decimal_mark` is asked about a cell that could be either."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count() and not commas_seen:
        return numbers
    cells = _tidy(cells)
    either = cells.str.contains(_EITHER)
    with_comma = cells.str.contains(_ONLY_COMMA) & ~either
    if either.any() and commas_seen and decimal_mark(cells.filter(either)[0]) == ",":
        with_comma |= either
    from_comma = cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    from_point = cells.str.replace_all(",", "", literal=True).zip_with(
        cells.str.contains(_ONLY_POINT), cells
    )
    return from_comma.zip_with(with_comma, from_point).cast(pl.Float64, strict=False)


def find_decimal_mark(columns: Iterable[pl.Series]) -> str | None:
    """The mark that the first clear numbers use."""
    for cells in map(_tidy, columns):
        clear = cells.filter(~cells.str.contains(_EITHER))
        commas, points = (
            clear.str.contains(_ONLY_COMMA).sum(),
            clear.str.contains(_ONLY_POINT).sum(),
        )
        if commas or points:
            return "," if commas > points else "."
    return None

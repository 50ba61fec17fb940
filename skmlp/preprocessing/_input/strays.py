"""Report the cells that a column's parser could not read."""

from collections.abc import Container

from skmlp._base.warn import warn
from skmlp.preprocessing._input.cells import PLACEHOLDERS
from skmlp.preprocessing._input.parsers import TextParser
from skmlp.preprocessing._input.reader import TableReader

_SHOWN, _LONGEST = 3, 60
# More different cells than this, in most rows, are no strays: the column has changed its form.
_FEW_CELLS = 8


def warn_of_strays(table: TableReader) -> None:
    """Name the cells that have been read as missing."""
    for column, strays in table.strays.items():
        parser = table.parsers[column]
        assert isinstance(parser, TextParser)
        shown = ", ".join(repr(text[:_LONGEST]) for text, _ in strays.most_common(_SHOWN))
        problem = (
            f"is read as {parser.meaning}, except for {strays.total():,} of its {table.n_rows:,} "
            f"cells, such as {shown}. They count as missing {parser.meaning}."
        )
        warn(str(table.error(column, problem)))
    table.strays.clear()


def refuse_changed_columns(table: TableReader, fitted_on_text: Container[int]) -> None:
    """Raise if the strays of a fitted column are too many to be slips."""
    for column, strays in table.strays.items():
        parser = table.parsers[column]
        assert isinstance(parser, TextParser)
        words = [text for text in strays if not PLACEHOLDERS.fullmatch(text)]
        share = sum(strays[text] for text in words) / table.n_rows
        if column in fitted_on_text:
            is_changed = share > 0.5 and len(words) > _FEW_CELLS and not parser.has_levels
        else:
            is_changed = share > 0.1
        if is_changed:
            raise table.error(
                column,
                f"held {parser.meaning} during fit, but now holds {words[0][:_LONGEST]!r}. Give "
                f"them as typed {parser.meaning}, or as text in the form that they had during fit.",
            )

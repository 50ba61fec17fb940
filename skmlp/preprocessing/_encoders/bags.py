"""Text and tags, as bags of tokens."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skmlp._base.plain import saved_as
from skmlp._base.warn import warn
from skmlp._network.inputs import Field
from skmlp.preprocessing._encoders.base import Chunk, Encoder, Options
from skmlp.preprocessing._encoders.categories import is_identifier, may_recur
from skmlp.preprocessing._encoders.counts import Counts, count_levels
from skmlp.preprocessing._encoders.summary import Summary
from skmlp.preprocessing._encoders.vocabulary import (
    LONGEST_CELL,
    Vocabulary,
    affordable_length,
    find_separator,
    looks_like_text,
    may_hold_tokens,
    text_form,
)
from skmlp.preprocessing._input.column_names import column_label
from skmlp.preprocessing._input.parsers import TagList, Vector
from skmlp.preprocessing._input.reader import TableReader


@saved_as("encoder.bags")
@dataclass(eq=False)
class Bags(Encoder):
    """A field of tokens for each column, and an indicator for each of the commonest tags.

    Tags that all have an indicator need no field. A column whose values repeat is a category too.
    """

    vocabularies: list[Vocabulary]
    n_indicators: list[int]

    @classmethod
    def fit(cls, summary: Summary, free: np.ndarray, options: Options) -> Self | None:
        encoder = cls(free[:0], free[:0], [], [], [])
        cuts = {c: cut for c in sorted(summary.counts) if (cut := _cut_of(summary, c, options))}
        for column, (form, separator) in cuts.items():
            counts, label = summary.counts[column], column_label(summary.names, column)
            seconds = options.text_seconds / len(cuts)
            if not affordable_length(counts, form, seconds):
                warn(
                    f"{label} has more text than max_time allows to read, so its {form} are unused."
                )
            elif vocabulary := Vocabulary.fit(column, counts, form, separator, seconds=seconds):
                encoder._add(summary, vocabulary, options)
            elif summary.texts is not None and summary.texts[column]:
                warn(f"{label} is in text_features, but its cells share no words or letters.")
        return encoder if encoder.vocabularies else None

    def _add(self, summary: Summary, vocabulary: Vocabulary, options: Options) -> None:
        column, form = vocabulary.column, vocabulary.form
        counts, n_indicators = summary.counts[column], 0
        longest = vocabulary.longest or LONGEST_CELL[form]
        if max(map(len, counts.levels)) > longest:
            label = column_label(summary.names, column)
            why = ", since max_time allows no more" if longest < LONGEST_CELL[form] else ""
            warn(f"{label} has cells that are cut to their first {longest} characters{why}.")
        if form == "tags":
            summary.parsers.setdefault(column, TagList(vocabulary.separator))
            n_indicators = min(len(vocabulary.tokens), options.max_categories)
        if not options.tokens:
            del vocabulary.tokens[n_indicators:]
        elif options.streamed:  # Every batch copies the embedding table, so it is kept smaller.
            vocabulary.n_spare = 2**16 if form == "words" else 2**12
        summary.in_bags.add(column)
        self.vocabularies.append(vocabulary)
        self.n_indicators.append(n_indicators)
        self.sources = np.append(self.sources, np.full(n_indicators, column))
        self.suffixes += [f"_has_{tag}" for tag in vocabulary.tokens[:n_indicators]]
        is_unique = is_identifier(counts) or _mostly_single(counts)
        if column in summary.vectors:
            del summary.counts[column]
        elif form == "words" or (is_unique and not may_recur(counts, options)):
            self.columns = np.append(self.columns, column)
            del summary.counts[column]

    def fields(self) -> list[tuple[int, Field]]:
        return [
            (v.column, Field("tags" if v.form == "tags" else "text", v.size))
            for v, n_indicators in zip(self.vocabularies, self.n_indicators, strict=True)
            if v.size > n_indicators
        ]

    def kinds_read(self) -> dict[int, str]:
        return {v.column: "tags" if v.form == "tags" else "text" for v in self.vocabularies}

    def updated(self, table: TableReader, weights: np.ndarray) -> Self:
        vocabularies = [
            v.extended(count_levels(table, v.column, weights, None)) if v.n_spare else v
            for v in self.vocabularies
        ]
        return replace(self, vocabularies=vocabularies)

    def transform(self, rows: Chunk, out: np.ndarray) -> None:
        start = 0
        for vocabulary, n_indicators in zip(self.vocabularies, self.n_indicators, strict=True):
            bags = vocabulary.bags(rows.table, rows.span)
            if n_indicators:
                out[:, start : (start := start + n_indicators)] = (
                    bags[:, :n_indicators].sign().toarray()
                )
            if vocabulary.size > n_indicators:
                rows.bags.append(bags)


def _mostly_single(counts: Counts) -> bool:
    """As a category, such a column would teach little, and keep most of its cells in the model."""
    return 4 * np.count_nonzero(counts.rows == 1) > 3 * counts.rows.sum()


def _cut_of(summary: Summary, column: int, options: Options) -> tuple[str, str] | None:
    """The form of a column's tokens and their separator, if it has any."""
    counts = summary.counts[column]
    if isinstance(summary.parsers.get(column), TagList | Vector):
        return "tags", TagList().separator
    if summary.texts is not None and summary.texts[column]:
        label = column_label(summary.names, column)
        if not options.tokens:
            raise ValueError(f"{label} is in text_features, which these networks cannot learn.")
        return text_form(counts), ""
    if summary.declared[column] or column in summary.codes or not may_hold_tokens(counts):
        return None
    name = "" if summary.names is None else summary.names[column]
    if separator := find_separator(counts, name):
        return "tags", separator
    by_content = summary.texts is None and options.tokens and not any(m in name for m in ";\t")
    if by_content and looks_like_text(counts, options.max_categories):
        return text_form(counts), ""
    return None

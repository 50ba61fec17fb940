"""Cut a column's text into tokens, and decide by its content whether and how to do that."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from skmlp._base.plain import saved_as
from skmlp.preprocessing._encoders.counts import Counts
from skmlp.preprocessing._input.cells import TEXT, UnreadableCell, fold_case, level_name
from skmlp.preprocessing._input.reader import TableReader

#: For each form, the most tokens that are kept, and the characters of a cell that are read.
MOST_TOKENS = {"words": 2**17, "letters": 2**13, "tags": 2**17}
LONGEST_CELL = {"words": 20_000, "letters": 1000, "tags": 20_000}
#: A vocabulary is learned from about this many characters.
_CHARACTERS_STUDIED = 16_000_000
#: About what a character costs, to learn a vocabulary from and then to read. It is not measured in
#: the fit, so that a busy machine gets the same encoding as an idle one.
_SECONDS = {"words": (8e-7, 3e-7), "letters": (1.5e-6, 1e-6), "tags": (2e-7, 1e-7)}
_FEW_WORDS = 40  # characters
_CELLS_JUDGED = 2000
# Pairs of words are many and rare, and at full weight they would drown out the words.
_PAIR_WEIGHT = 0.7

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Chinese characters are written without spaces.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
_PICTURES = "\u2600-\u27bf\U0001f000-\U0003ffff"
_MARKS = (
    r"\x00-/:-@\[-`{-¿" + "\u060c\u061f\u0964\u2000-\u303f\ufe00-\ufe0f\uff00-\uff0f\uff1a-\uff20"
)
# A word is a run of anything else, since \w would split Hindi at each vowel. Each character of a
# script without spaces counts as a word, so that pairs of words become pairs of characters.
_WORD = rf"[^\s{_MARKS}{_UNSPACED}{_PICTURES}]+|[!?{_UNSPACED}{_PICTURES}]"
#: What is stripped from a tag, as from those of a list that was saved as "['a', 'b']".
TAG_PADDING = " \t\r\n[]{}'\""


def lower(text: str) -> str:
    """Lower each character on its own, as an exported graph can."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


def _split_tags(text: str, separator: str) -> list[str]:
    return [tag for piece in text.split(separator) if (tag := piece.strip(TAG_PADDING))]


@saved_as("vocabulary")
@dataclass(eq=False)
class Vocabulary:
    """The tokens of one column, the commonest first.

    A cell's bag holds (1 + log count) · weight for each of its tokens, scaled to length 1. Only
    words are counted: other tokens are there or not.
    """

    column: int
    form: str  # "words" (and their pairs), "letters" (runs of them) or "tags"
    separator: str  # between tags
    lengths: tuple[int, int]  # of the runs
    tokens: list[str]
    weights: np.ndarray
    n_spare: int = 0  # tokens that wait for the later batches of a stream
    ignores_case: bool = True  # of a tag that is known in only one. Words and letters always do
    longest: int | None = None  # the characters of a cell that are read; None is `LONGEST_CELL`

    @classmethod
    def fit(
        cls,
        column: int,
        counts: Counts,
        form: str,
        separator: str = "",
        lengths: tuple[int, int] | None = None,
        *,
        seconds: float = np.inf,
    ) -> Self | None:
        """Keep the tokens of two or more rows. One that occurs once could only be memorized.

        Half of the ``seconds`` are for finding them, and half for reading the training rows.
        """
        longest = affordable_length(counts, form, seconds)
        n_studied = min(_CHARACTERS_STUDIED, seconds / 2 / _SECONDS[form][0])
        step = math.ceil(sum(min(len(cell), longest) for cell in counts.levels) / n_studied) or 1
        cells, rows = (
            [cell[:longest] for cell in counts.levels[::step]],
            counts.rows[::step],
        )
        if lengths is None:
            lengths = (1, 2) if form == "words" else (1, 3) if _is_unspaced(cells) else (2, 4)
        vectorizer = cls(column, form, separator, lengths, [], np.zeros(0))._vectorizer(None)
        if not any(map(vectorizer.build_analyzer(), cells)):
            return None
        present = vectorizer.fit_transform(cells).sign()
        n_rows, tokens = rows @ present, vectorizer.get_feature_names_out()
        # Duplicates of one text would leave all of it in the model.
        support = n_rows if form == "tags" else present.sum(axis=0).A1
        kept = np.argsort(-support, kind="stable")[: min(np.sum(support > 1), MOST_TOKENS[form])]
        weights = np.ones(len(kept))
        if form != "tags":
            weights += np.log((1 + rows.sum()) / (1 + n_rows[kept]))
        if form == "words":
            weights[[" " in token for token in tokens[kept]]] *= _PAIR_WEIGHT
        return (
            cls(column, form, separator, lengths, tokens[kept].tolist(), weights, longest=longest)
            if len(kept)
            else None
        )

    def bags(self, table: TableReader, span: slice) -> sparse.csr_matrix:
        """Return the bag of each row."""
        cells, codes = table.coded(span, self.column)
        try:
            texts = [level_name(cell)[: self.longest or LONGEST_CELL[self.form]] for cell in cells]
        except UnreadableCell as problem:
            raise table.error(self.column, problem) from None
        bags = self._fitted.transform(texts)
        values = (1 + np.log(bags.data, dtype=np.float64)) * self.weights[bags.indices]
        owners = np.repeat(np.arange(len(texts)), np.diff(bags.indptr))
        bags.data = values / np.sqrt(np.bincount(owners, values**2))[owners]
        bags.resize(len(texts), self.size)
        return bags[codes]

    @property
    def size(self) -> int:
        """The width of a bag."""
        return len(self.tokens) + self.n_spare

    def extended(self, counts: Counts) -> Self:
        """Return a vocabulary whose spare tokens stand for those that are new in a batch."""
        batch = self.fit(self.column, counts, self.form, self.separator, self.lengths)
        known = set(self.tokens)
        new = [k for k, token in enumerate(batch.tokens if batch else ()) if token not in known]
        if not (batch and (new := new[: self.n_spare])):
            return self
        tokens = self.tokens + [batch.tokens[k] for k in new]
        weights = np.append(self.weights, batch.weights[new])
        return replace(self, tokens=tokens, weights=weights, n_spare=self.n_spare - len(new))

    @cached_property
    def caseless_tags(self) -> dict[str, str]:
        """The tags that are found in any case, by `fold_case`."""
        n_tags = Counter(map(fold_case, self.tokens if self.ignores_case else ()))
        return {folded: tag for tag in self.tokens if n_tags[folded := fold_case(tag)] == 1}

    def _tags(self, text: str) -> list[str]:
        return [self.caseless_tags.get(fold_case(t), t) for t in _split_tags(text, self.separator)]

    @cached_property
    def _fitted(self) -> Any:
        return self._vectorizer(self.tokens)

    def _vectorizer(self, tokens: list[str] | None) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer

        options: dict[str, Any] = {"preprocessor": lower, "ngram_range": self.lengths}
        if self.form == "tags":
            options = {"analyzer": self._tags}
        elif self.form == "letters":
            options["analyzer"] = "char_wb"
        else:
            options["token_pattern"] = _WORD
        binary = self.form != "words"
        return CountVectorizer(
            vocabulary=tokens, binary=binary, lowercase=False, dtype=np.int32, **options
        )


def affordable_length(counts: Counts, form: str, seconds: float) -> int:
    """The characters of each cell that can be read in half that time. Only prose is cut short."""
    longest, n_characters = LONGEST_CELL[form], seconds / 2 / _SECONDS[form][1]
    lengths = np.sort(np.minimum([0, *map(len, counts.levels)], longest))
    if form == "tags" or lengths.sum() <= n_characters:
        return longest
    totals = np.cumsum(lengths) + lengths * np.arange(len(lengths))[::-1]
    length = int(np.interp(n_characters, totals, lengths))
    return length if form == "words" and length >= _FEW_WORDS else 0


def _some(counts: Counts) -> list[str]:
    """Some distinct cells, evenly spaced and cut short."""
    step = -(-len(counts.levels) // _CELLS_JUDGED)
    return [cell[:1000] for cell in counts.levels[::step] if cell]


def _is_unspaced(cells: Sequence[str]) -> bool:
    text = "".join(cell[:100] for cell in cells[:: 1 + len(cells) // _CELLS_JUDGED])
    return 2 * len(re.findall(f"[{_UNSPACED}]", text)) > len(text)


def _n_words(cells: Sequence[str]) -> float:
    """The mean number of words. Without spaces, a word has about two characters."""
    return (
        sum(len(re.findall(_WORD, cell)) for cell in cells) / len(cells) / (1 + _is_unspaced(cells))
    )


def text_form(counts: Counts) -> str:
    """Prose is cut into words. Short cells have too few of those, and may be misspelled."""
    cells = _some(counts)
    is_prose = cells and _n_words(cells) >= 6 and len(counts.levels) >= 0.3 * counts.rows.sum()
    return "words" if is_prose else "letters"


def find_separator(counts: Counts, name: str) -> str | None:
    """Return the separator of a column whose cells are made from a smaller stock of tags."""
    cells = _some(counts)
    are_codes = all(cell.replace(" ", "").isdigit() for cell in cells)
    for separator in " " if are_codes else "|;,":
        pieces = [_split_tags(cell, separator) for cell in cells]
        tags = [tag for cell in pieces for tag in cell]
        # With the separator in its name too, the column is a whole file that was not split.
        if separator in name.replace(" ", "") or 5 * sum(len(cell) > 1 for cell in pieces) <= len(
            cells
        ):
            continue
        # Commas also stand in names and addresses, whose parts recur a little.
        recur = len(set(tags)) <= (0.9 if separator == "|" else 0.4) * len(tags)
        if recur and _n_words(tags) <= 3:
            return separator
    return None


def looks_like_text(counts: Counts, max_categories: int) -> bool:
    """Whether the cells' parts say more than their levels: it is no plain category, and no code."""
    n_levels, n_rows = (
        len(counts.levels),
        counts.rows[1:].sum() + counts.rows[0] * bool(counts.levels[0]),
    )
    # The share of cells that occur once estimates that of new rows whose level will be unknown.
    unknown_share = np.count_nonzero(counts.rows == 1) / n_rows
    if n_levels <= max_categories and unknown_share < 0.5:
        return False
    cells = _some(counts)
    if (
        _n_words(cells) >= 6
        and sum(" " in cell for cell in cells) + len(cells) * _is_unspaced(cells) > len(cells) / 2
    ):
        return True
    return unknown_share >= 0.05 and not _are_codes(cells)


def _are_codes(cells: Sequence[str]) -> bool:
    """Codes differ in their digits, or are random, so that their runs of letters do not recur."""
    letters = [re.sub(r"\d", "", lower(cell)) for cell in cells]
    if sum(map(len, letters)) < 0.7 * sum(map(len, cells)) or 10 * len(set(letters)) < len(cells):
        return True
    length = 2 if _is_unspaced(cells) else 4
    runs = [cell[k : k + length] for cell in set(letters) for k in range(len(cell) - length + 1)]
    return len(set(runs)) >= 0.85 * len(runs)


def may_hold_tokens(counts: Counts) -> bool:
    """Whether a column is text of many values."""
    return bool(counts.kinds & TEXT) and len(counts.levels) > 16

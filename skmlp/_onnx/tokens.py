"""The tokens of ids, tags and short strings.

ONNX cannot cut a string into letters, so each token is a regular expression that looks for it.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from itertools import accumulate
from typing import Any

from skmlp._network.inputs import Inputs
from skmlp._onnx import table
from skmlp._onnx.graph import DOUBLE, Value, refusal, side_by_side
from skmlp._onnx.levels import any_case, look_up
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders.vocabulary import (
    LONGEST_CELL,
    MOST_TOKENS,
    TAG_PADDING,
    Vocabulary,
    lower,
)
from skmlp.preprocessing._input.cells import fold_case

#: What Unicode's normal form would join to the character before it.
_COMBINING = r"[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}]"


def with_tokens(inputs: table.GraphInputs, numbers: Value, preprocessor: Any) -> Value | Inputs:
    """A network's inputs, after ``preprocessor`` has been converted."""
    tabular = isinstance(preprocessor, TabularPreprocessor)
    if not (fields := preprocessor.table_encoder_.fields if tabular else ()):
        return numbers
    starts = accumulate((field.n_tokens for field in fields[:-1]), initial=0)
    return Inputs(numbers, dict(zip(starts, inputs.tokens, strict=True)), fields)


def present_tokens(
    inputs: table.GraphInputs, column: table.Column, vocabulary: Vocabulary, levels: Collection[str]
) -> Value:
    """A matrix with 1 where a row has a token. ``levels`` are the column's as a category."""
    label, most = inputs.label(column), MOST_TOKENS["letters"]
    if vocabulary.form == "words":
        raise refusal("this table", f"{label} is read as prose. text_features=None ignores it.")
    if len(vocabulary.tokens) > most:
        raise refusal("this table", f"{label} has more than {most} different tags.")
    text = inputs.text(column)
    missing = {word: 1 for word in table.MISSING_SPELLINGS if word not in levels}
    text = text.replace(look_up(text, missing).apply("Greater", 0), "")
    unreadable = f"(?s).*{_COMBINING}.*"
    if vocabulary.form == "letters":
        unreadable += f"|.{{{LONGEST_CELL['letters']}}}.+"
        patterns = (_letters_pattern(run) for run in vocabulary.tokens)
    else:
        patterns = (_tag_pattern(tag, vocabulary) for tag in vocabulary.tokens)
    inputs.mark_unreadable(text.apply("RegexFullMatch", pattern=unreadable))
    found = [text.apply("RegexFullMatch", pattern=f"(?s){pattern}") for pattern in patterns]
    return side_by_side(found).cast(DOUBLE)


def bags(present: Value, vocabulary: Vocabulary) -> Value:
    """The bags, as `Vocabulary.bags` makes them."""
    values = present * vocabulary.weights
    if vocabulary.n_spare:
        values = values.shaped("Pad", [0, 0, 0, vocabulary.n_spare])
    return values / (values * values).shaped("ReduceSum", [1]).apply("Max", 1e-30).apply("Sqrt")


def _one_of(characters: Collection[str], negated: bool = False) -> str:
    return "[" + "^" * negated + "".join(rf"\x{{{ord(c):x}}}" for c in characters) + "]"


@cache
def _forms() -> dict[str, list[str]]:
    """For each small letter the other characters that are read as it, and for " " all spaces."""
    forms = defaultdict(list)
    for character in map(chr, range(0x20000)):
        if (read := " " if character.isspace() else lower(character)) != character:
            forms[read].append(character)
    return dict(forms)


def _letters_pattern(run: str) -> str:
    """A space at either end of a run stands for the edge of a word."""
    spaces = [" ", *_forms()[" "]]
    if run == " ":
        return f".*{_one_of(spaces, negated=True)}.*"
    before = f"(.*{_one_of(spaces)})?" if run[0] == " " else ".*"
    after = f"({_one_of(spaces)}.*)?" if run[-1] == " " else ".*"
    return before + "".join(_one_of([c, *_forms().get(c, ())]) for c in run.strip(" ")) + after


def _tag_pattern(tag: str, vocabulary: Vocabulary) -> str:
    padding, mark = _one_of(TAG_PADDING + "\N{NO-BREAK SPACE}") + "*", _one_of(vocabulary.separator)
    letters = "".join(_one_of(" \N{NO-BREAK SPACE}" if c == " " else c) for c in tag)
    if (folded := fold_case(tag)) in vocabulary.caseless_tags:
        letters = f"(?i:{any_case(folded)})"
    return f"(.*{mark})?{padding}{letters}{padding}({mark}.*)?"

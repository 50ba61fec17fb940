"""What the tokens of text, tags and ids change in the defaults."""

import math

from skmlp._params.profile import DataProfile

#: From so many tokens a row, the text is most of what a table says.
_LONG_TEXT = 64


def per_row(profile: DataProfile) -> float:
    """The mean number of tokens in a row, unless all are ids."""
    if all(field.kind == "id" for field in profile.fields):
        return 0.0
    return profile.sample.X.tokens.nnz / len(profile.sample.X)


def has_long_text(profile: DataProfile) -> bool:
    """Whether a network without tokens would miss most of what the rows say."""
    return per_row(profile) >= _LONG_TEXT


def dropout(profile: DataProfile) -> float:
    """A long text says the same in several ways. A short one has no word to spare."""
    share = min(math.log2(max(per_row(profile) / 16, 1)) / 2.5, 1)
    return round(share * (0.5 if profile.task == "regression" else 0.2), 2)


def most_epochs(profile: DataProfile, batch_size: int) -> float:
    """The words of a long text are learned in some ten epochs, and memorized after that."""
    if profile.incremental or not has_long_text(profile):
        return math.inf
    return max(12, round(400 * batch_size / profile.n_rows))

"""The settings of the learned embedding of numeric columns."""

from dataclasses import dataclass

from skmlp._base.checks import check_integer, check_real, invalid
from skmlp._base.option import Option
from skmlp._base.public import public


@public("skmlp.preprocessing")
@dataclass(eq=False, repr=False, kw_only=True)
class Embedding(Option):
    """A learned embedding of numeric columns, for the estimators' ``embedding`` parameter.

    It is trained with the network, so it is an option and not a transformer. Each preprocessed
    column with more than two values passes through, and also gets ``n_outputs`` learned linear
    combinations of basis functions. The periodic ones are cos 2π(fx + b), and the piecewise-linear
    ones clip((x − qᵢ)/(qᵢ₊₁ − qᵢ), 0, 1). The bin edges q are fixed quantiles, in which a repeated
    value such as zero counts for about one bin. Sparse input is not embedded.

    Piecewise-linear embeddings suit thresholds and irregular effects, and periodic embeddings
    smooth ones. ``embedding="periodic"`` is ``Embedding()``, and ``"piecewise"`` is
    ``Embedding(n_frequencies=0, n_bins=16)``.

    Both kinds go back to Gorishniy et al. (2022). The periodic form, with learned phases and the
    column kept beside a few linear combinations, is RealMLP's (Holzmüller et al. 2024).

    Parameters
    ----------
    n_frequencies : int, default=8
        Periodic functions per column. Their frequencies and phases are learned.
    frequency_scale : float, default=0.3
        Standard deviation of the initial frequencies.
    n_bins : int, default=0
        Bins per column in the piecewise-linear embedding.
    n_outputs : int, default=3
        Values added per column.
    """

    n_frequencies: int = 8
    frequency_scale: float = 0.3
    n_bins: int = 0
    n_outputs: int = 3

    def _check(self, name: str) -> None:
        check_integer(f"{name}__n_frequencies", self.n_frequencies, 0)
        check_real(f"{name}__frequency_scale", self.frequency_scale, ends="()")
        check_integer(f"{name}__n_bins", self.n_bins, 0)
        check_integer(f"{name}__n_outputs", self.n_outputs)
        if not self.n_frequencies + self.n_bins:
            raise invalid(name, self, "an Embedding with some frequencies or some bins")


EMBEDDINGS: dict[str, Embedding] = {
    "periodic": Embedding(),
    "piecewise": Embedding(n_frequencies=0, n_bins=16),
}

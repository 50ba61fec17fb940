"""Learn the order of the default's portfolio, without looking at any test row.

    python benchmarks/accuracy/study.py FOLDER ... [--rows 100 1000 5000] [--draws 20] [--write]

The styles of the present portfolio, of ``--styles``, and some ``--draws`` near them are trained on
samples of each table. Their predictions are kept in ``--cache``, so that a race among any of them
can be replayed at no cost. Delete that folder after changing how skmlp trains. Each size of
table gets a greedy order: the next style is the one that lowers the default's regret most for its
work.
The everyday tables that are set aside are never read.
"""

import argparse
import pickle
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from everyday import names_of
from out_of_fold import Sample, collect
from protocol import PROBABILITY_FLOOR, read_tables
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from skmlp._fit.racing import SPARE_SIZE, least_weight
from skmlp._model.calibration import fit_calibration
from skmlp._model.selection import choose_weights
from skmlp._params.defaults import Defaults
from skmlp._params.defaults.candidates import n_first_folds
from skmlp._params.defaults.styles import (
    PORTFOLIO,
    SIZES,
    Style,
    drawn,
    portfolio,
    read_rows,
    size_of,
    style_of,
)
from skmlp._params.defaults.work import budget

#: So many of the styles that gained most at the last step are tried again at the next.
_RETRIED = 6
#: A path of penalties follows the first few networks, whatever it gains on these samples. It is
#: cheap, and no table should be far behind a linear model.
_RIDGE = Style(solver="lbfgs", depth=0, epochs=0.7)
_PATH = [
    replace(_RIDGE, l2=1, clipped=True),
    replace(_RIDGE, l2=0.15),
    replace(_RIDGE, l2=0.02, clipped=True),
    replace(_RIDGE, l2=0.003, generated="c"),
    replace(_RIDGE, l2=0.0001, epochs=1.5),
]
#: Muon at the full width gains with the rows, and real tables may be far larger than the samples.
_MUON = Style(
    solver="muon",
    epochs=0.3,
    rate=0.8,
    dropout=0.1,
    input_dropout=0.05,
    quantiles=True,
    generated="ax",
)
#: By size of table: after how many greedy steps which styles are put in.
_PINNED = {"tiny": (3, _PATH), "small": (1, _PATH), "medium": (3, _PATH), "large": (0, [_MUON])}


def starters(sample: Sample, order: list[Style]) -> tuple[Style | None, ...]:
    """The first candidate, and those of the styles that the default's budget allows."""
    n_first = n_first_folds(len(sample.folds), len(sample.folds[0]))
    left = budget(sample.results[None].work, n_first, len(sample.y), is_limited=False)
    found = [None]
    for style in order:
        if style in sample.results and sample.results[style].work <= left:
            left -= sample.results[style].work
            found.append(style)
    return tuple(found)


def replayed(sample: Sample, styles: tuple[Style | None, ...]) -> np.ndarray:
    """The predictions for the other rows, of the model that a race among these styles gives."""
    link, y = "identity" if sample.task == "regression" else "softmax", sample.y[:, None]
    results, n_folds = [sample.results[style] for style in styles], len(sample.folds)
    for n_done in sorted({n_first_folds(n_folds, len(sample.folds[0])), n_folds}):
        rows = np.concatenate(sample.folds[:n_done])
        most = sample.max_size * sample.results[None].size * (SPARE_SIZE if n_done < n_folds else 1)
        sizes = np.array([result.size for result in results]) / most
        held_out = [result.held_out[rows] for result in results]
        weights = choose_weights(held_out, y[rows], link, sizes=sizes, caution=Defaults.caution)
        if n_done < n_folds:
            weights *= weights >= min(least_weight(len(sample.folds[0])), weights.max())
        results = [result for result, weight in zip(results, weights, strict=True) if weight]
    weights = weights[weights > 0]
    line = fit_calibration(np.tensordot(weights, [r.held_out for r in results], 1), y, link)
    blend = np.tensordot(weights, [result.other for result in results], 1)
    if link == "identity":
        return line.slope * blend + line.shift
    return softmax(line.slope * np.log(blend.clip(PROBABILITY_FLOOR)), axis=1)


def log_error(sample: Sample, predicted: np.ndarray) -> float:
    """In percent. With two classes the ranking counts too, since benchmarks go by the ROC AUC."""
    y = sample.y_other
    if sample.task == "regression":
        return 50 * np.log(np.mean((predicted[:, 0] - y) ** 2))
    error = -np.log(predicted[np.arange(len(y)), y].clip(PROBABILITY_FLOOR)).mean()
    if sample.task == "binary":
        error = np.sqrt(error * (1.01 - roc_auc_score(y, predicted[:, 1])))
    return 100 * np.log(error)


class Regret:
    """How far the default lies behind each sample's best single candidate, under some portfolio."""

    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples
        self.best = [min(log_error(s, r.other) for r in s.results.values()) for s in samples]
        self.known: dict[tuple[int, tuple[Style | None, ...]], float] = {}

    def each(self, order: list[Style]) -> np.ndarray:
        """In percent."""
        errors = []
        for place, sample in enumerate(self.samples):
            if (key := (place, starters(sample, order))) not in self.known:
                self.known[key] = log_error(sample, replayed(sample, key[1]))
            errors.append(self.known[key])
        return np.subtract(errors, self.best)

    def __call__(self, order: list[Style]) -> float:
        """The first term is like a win rate. The second punishes falling far behind."""
        # Differences are larger on few rows, and more of them are chance.
        scales = np.sqrt([len(sample.y) / 1000 for sample in self.samples]).clip(0.25, 2)
        behind = self.each(order) * scales
        return float(np.mean(np.arcsinh(behind) + behind / 10))


def learned(samples: list[Sample], n_before: int, pinned: list[Style]) -> list[Style]:
    """Styles in order, until the default's budget has no use for another."""
    regret, order = Regret(samples), list[Style]()
    shared = [k for k in samples[0].results if k and all(k in s.results for s in samples)]
    # A survivor's further folds cost the same however cheap its start was.
    costs = {
        style: 1 + np.median([s.results[style].work / s.results[None].work for s in samples])
        for style in shared
    }
    gains = {style: np.inf for style in shared if style not in pinned}
    for step in range(len(gains)):
        if step == n_before:
            order += pinned
        before, promising = regret(order), sorted(gains, key=gains.get, reverse=True)
        tried = promising[:_RETRIED] if step % 3 else promising
        gains |= {style: (before - regret([*order, style])) / costs[style] for style in tried}
        best = max(tried, key=gains.get)
        if gains[best] > 0:
            order.append(best)
            del gains[best]
        elif tried is promising:
            break
    print(f"{len(samples)} samples, {len(order)} styles: regret {regret(order):.3f}", flush=True)
    return order


def as_table(orders: dict[str, list[Style]], others: list[Style]) -> str:
    """The form that `read_rows` reads."""

    def cell(value: str | float) -> str:
        if isinstance(value, bool):
            return "yes" if value else "-"
        return (value or "-") if isinstance(value, str) else f"{value:g}"

    rows = []
    for style in dict.fromkeys(chain(*reversed(orders.values()), others)):
        places = {
            k: order.index(style) + 1 if style in order else "-" for k, order in orders.items()
        }
        own = [
            "solver",
            "depth",
            "epochs",
            "l2",
            "clipped",
            "generated",
            *["width"] * bool(style.depth),
        ]
        is_ridge = style.solver == "lbfgs"
        cells = {k: "-" if is_ridge and k not in own else cell(v) for k, v in asdict(style).items()}
        rows.append(places | cells)
    return pd.DataFrame(rows).to_string(index=False) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="*", help="each with index.csv and NAME.csv.gz")
    parser.add_argument("--tables", nargs="+", help="default: all")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[100, 1000, 5000], help="of the samples"
    )
    parser.add_argument("--styles", type=Path, help="further styles, in a table like the portfolio")
    parser.add_argument("--draws", type=int, default=0)
    parser.add_argument("--cache", type=Path, default=Path("study"))
    parser.add_argument(
        "--write", action="store_true", help=f"replace the rows of {PORTFOLIO.name}"
    )
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    styles = [*portfolio("large"), *(drawn(rng) for _ in range(arguments.draws))]
    styles += map(style_of, read_rows(arguments.styles.read_text())) if arguments.styles else []
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for folder in arguments.folders:
        names = set(pd.read_csv(folder / "index.csv")["name"]) - set(names_of("set-aside"))
        for name in sorted(names & set(arguments.tables or names)):
            for n_rows in arguments.rows:
                collect(read_tables(folder, [name])[0], n_rows, styles, arguments.cache)

    samples = [pickle.loads(path.read_bytes()) for path in sorted(arguments.cache.glob("*.pickle"))]
    orders = {}
    for size in SIZES:
        own = [sample for sample in samples if size_of(len(sample.y)) == size]
        orders[size] = learned(own, *_PINNED[size]) if own else portfolio(size)
    table = as_table(orders, portfolio("large"))
    print(table)
    if arguments.write:
        lines = PORTFOLIO.read_text(encoding="utf-8").splitlines(keepends=True)
        comments = "".join(line for line in lines if line.startswith("#"))
        PORTFOLIO.write_text(comments + table, encoding="utf-8")


if __name__ == "__main__":
    main()

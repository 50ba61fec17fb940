"""A generated table of second-hand bicycles, and scikit-learn models that can read it."""

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder

KINDS = {"city": 0.0, "road": 0.5, "mountain": 0.35, "cargo": 0.9, "child": -0.8}
PHRASES = {
    "carbon frame": 0.35, "hardly used": 0.2, "just serviced": 0.1, "new tyres": 0.05,
    "some rust": -0.2, "brakes need work": -0.15, "sold for parts": -0.6, "a few scratches": -0.05,
    "pick up only": 0, "moving abroad": 0, "bell included": 0, "no swaps please": 0,
    "kept in a garage": 0, "message me in the evening": 0, "test rides are welcome": 0,
}  # fmt: skip


def listings(n_rows: int = 3000) -> tuple[pd.DataFrame, pd.Series]:
    """The table as ``read_csv`` would give it, and the prices."""
    rng = np.random.default_rng(0)
    kind, age = rng.choice(list(KINDS), n_rows), rng.gamma(2, 2.5, n_rows)
    said = [rng.choice(list(PHRASES), rng.integers(2, 6), replace=False) for _ in range(n_rows)]
    seller = (200 * rng.random(n_rows) ** 2).astype(int)
    listed = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 1000, n_rows), "D")
    kilometres = age * rng.lognormal(6.5, 0.7, n_rows)
    log_price = (
        6.5
        + np.array([KINDS[name] for name in kind])
        + np.array([sum(PHRASES[phrase] for phrase in phrases) for phrases in said])
        + rng.normal(0, 0.12, 200)[seller]
        + 0.15 * np.sin(2 * np.pi * (listed.dayofyear.to_numpy() - 60) / 365)
        - 0.06 * age
        - 0.1 * np.log1p(kilometres / 1000)
        + rng.normal(0, 0.12, n_rows)
    )
    table = {
        "description": [" ".join(f"{p.capitalize()}." for p in phrases) for phrases in said],
        "kind": kind,
        "seller": [f"S{number:04}" for number in seller],
        "listed": listed.strftime("%Y-%m-%d"),
        "age": age.round(1),
        "kilometres": np.where(rng.random(n_rows) < 0.3, np.nan, kilometres.round(-1)),
        "photos": rng.integers(1, 9, n_rows),
    }
    return pd.DataFrame(table), pd.Series(np.exp(log_price).round(), name="price")


def calendar(column: pd.Series) -> np.ndarray:
    """The year and the day of the year."""
    dates = pd.to_datetime(column).dt
    return np.column_stack([dates.year, dates.dayofyear])


def peers() -> dict:
    """Two of scikit-learn's regressors, each behind the encoders that this table needs."""

    def encoded(*steps):
        columns = make_column_transformer(
            (make_pipeline(TfidfVectorizer(), TruncatedSVD(20, random_state=0)), "description"),
            (OneHotEncoder(sparse_output=False), ["kind"]),
            (TargetEncoder(target_type="continuous"), ["seller"]),
            (FunctionTransformer(calendar), "listed"),
            remainder="passthrough",
        )
        pipeline = make_pipeline(columns, *steps)
        return TransformedTargetRegressor(pipeline, transformer=StandardScaler())

    network = MLPRegressor(early_stopping=True, random_state=0)
    return {
        "scikit-learn's MLP": encoded(SimpleImputer(add_indicator=True), StandardScaler(), network),
        "HistGradientBoosting": encoded(HistGradientBoostingRegressor(random_state=0)),
    }


if __name__ == "__main__":
    print(pd.concat(listings(5), axis=1).to_string())

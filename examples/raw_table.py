"""Fit a raw table with text, ids, dates and missing values, beside two of scikit-learn's models."""

import time

import pandas as pd
from listings import listings, peers
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from skmlp import MLPRegressor

X, y = listings()
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print(f"The prices of {len(X):,} second-hand bicycles (generated)\n")
print(X.head(3).assign(price=y).to_string(max_colwidth=28, index=False), end="\n\n")

model, scores = MLPRegressor(random_state=0, verbose=True), {}
for name, regressor in {"skmlp": model, **peers()}.items():
    started = time.perf_counter()
    regressor.fit(X_train, y_train)
    seconds = time.perf_counter() - started
    error = root_mean_squared_error(y_test, regressor.predict(X_test))
    scores[name] = {"test RMSE": error, "seconds": seconds}
print("\nskmlp got the table as it is, and the others through encoders made for it.")
print(pd.DataFrame(scores).T.round(1), end="\n\n")

columns = {"read as": model.feature_kinds_, "importance": model.feature_importances_.round(2)}
print(pd.DataFrame(columns, index=X.columns).sort_values("importance", ascending=False))

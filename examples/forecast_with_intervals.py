"""Forecast three shops' daily sales for the next half year, with intervals of 90%.

The sales grow, follow the week and the year, and vary more in the larger shops. `time_feature`
makes validation look forward, so the intervals come from errors about the future. The forecast
starts from the latest level, and follows the trend.
"""

import numpy as np
import pandas as pd

from skmlp import MLPRegressor

rng = np.random.default_rng(0)
days = pd.date_range("2021-01-01", "2024-06-30")
X = pd.MultiIndex.from_product([days, ["kiosk", "corner", "mall"]], names=["day", "shop"])
X = X.to_frame(index=False)
X["offer"] = rng.random(len(X)) < 0.15

years = (X["day"] - days[0]).dt.days / 365.25
usual = X["shop"].map({"kiosk": 40, "corner": 120, "mall": 400}) * (1 + 0.05 * years)
usual *= (1 + 0.15 * np.sin(2 * np.pi * years)) * np.where(X["day"].dt.day_of_week >= 5, 1.4, 1)
y = usual * np.where(X["offer"], 1.25, 1) * rng.lognormal(0, 0.12, len(X))

past = X["day"] < "2024-01-01"
model = MLPRegressor(time_feature="day", n_members=3, random_state=0).fit(X[past], y[past])

future = X[~past].assign(sales=y[~past], forecast=model.predict(X[~past]))
future[["low", "high"]] = model.predict_interval(X[~past], coverage=0.9)
future["covered"] = future["sales"].between(future["low"], future["high"])
future["width"] = future["high"] - future["low"]
print(future.tail(3).round(dict.fromkeys(future.columns[3:], 0)).to_string(index=False))
print(future.groupby("shop")[["sales", "width", "covered"]].mean().round(2))

# How many to stock, so that nine days in ten none is short? That is a quantile.
tomorrow = X[X["day"] == "2024-01-01"]
sales = model.predict_distribution(tomorrow)
print(tomorrow.assign(stock=sales.ppf(0.9).round(), over_150=1 - sales.cdf(150).round(2)))

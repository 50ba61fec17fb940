"""Decide on applications for credit, and give each declined applicant the main reasons.

The reasons are the largest SHAP values. They compare an applicant with those who were approved, so
they name what fell short.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from skmlp import MLPClassifier

REASONS = {
    "income": "Income is too low",
    "debt": "Debts are too high",
    "late_payments": "Payments were late",
    "years_employed": "Employment is short or unknown",
    "housing": "Housing situation",
}

rng, n = np.random.default_rng(0), 3000
X = pd.DataFrame(
    {
        "income": rng.lognormal(10.6, 0.4, n).round(-2),
        "debt": rng.lognormal(9.2, 0.7, n).round(-2),
        "late_payments": rng.poisson(0.5, n),
        "years_employed": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(2, 3, n).round()),
        "housing": rng.choice(["own", "rent", "family"], n),
    }
)
risk = 4 * X.debt / X.income + 0.9 * X.late_payments - 0.2 * X.years_employed.fillna(0)
defaulted = rng.random(n) < expit(risk + 0.8 * (X.housing == "rent") - 2.8)

past, new = X[:-15], X[-15:]
directions = {"income": -1, "debt": 1, "late_payments": 1}
model = MLPClassifier(monotonic_cst=directions, n_members=4, random_state=0)
model.fit(past, defaulted[:-15])

approved = past[model.predict_proba(past)[:, 1] < 0.3]
declined = new[model.predict_proba(new)[:, 1] >= 0.3]
why = model.explain(declined, background=approved[:100])
for number, base, values in zip(declined.index, why.base_values, why.values, strict=True):
    print(f"Applicant {number} is declined, with a risk of {expit(base + values.sum()):.0%}:")
    for column in np.argsort(-values)[:2]:
        if values[column] > 0:
            print(f"  {REASONS[why.feature_names[column]]} (log-odds {values[column]:+.2f})")

"""How a regressor extrapolates: its lines, and how its errors grow beyond the training range."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import NDArray
from skmlp._data.dataset import Dataset
from skmlp._fit.forecasting import Forecast, fit_forecast, with_forecast
from skmlp._fit.lines import can_have_lines, fit_lines, with_lines
from skmlp._fit.survey import ColumnSurvey
from skmlp._model.lines import Line
from skmlp._model.novelty import Novelty
from skmlp._model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Beyond:
    """What the training rows suggest of the rows around them."""

    survey: ColumnSurvey
    straight: list[Line]
    forecast: Forecast | None

    @classmethod
    def of(
        cls,
        model: Predictor,
        dataset: Dataset,
        *,
        validated: bool,
        of_means: bool,
        seed: int,
        n_threads: int,
    ) -> Self | None:
        """None if the model has neither lines nor an error model to use it for."""
        continues = can_have_lines(model)
        with one_blas_thread(), np.errstate(all="ignore"):
            survey = ColumnSurvey.of(model, dataset, seed) if continues or validated else None
            if survey is None or not continues:
                return None if survey is None else cls(survey, [], None)
            forecast = fit_forecast(model, dataset, survey, of_means, n_threads)
            # A linear model goes on by itself.
            is_linear = all(len(voter.member.coefs) == 1 for voter in model.voters)
            lines = [] if is_linear else fit_lines(survey, dataset, model.value_target.link)
            return cls(survey, lines, forecast)

    @property
    def lines(self) -> list[Line]:
        """All of them, in the order in which they apply."""
        return [*self.straight, *([self.forecast.line] if self.forecast else [])]

    def novelty(self, sizes: NDArray) -> Novelty:
        """For errors of these mean sizes, by target."""
        novelty = with_lines(self.survey.novelty(sizes), self.straight)
        return with_forecast(novelty, self.forecast, sizes) if self.forecast else novelty

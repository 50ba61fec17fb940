"""The cells of the estimator's table, for the parts of a model that read some by themselves."""

from collections.abc import Sequence

from skmlp._base.typing import Preprocessor
from skmlp._model.novelty import categories_of
from skmlp._onnx.graph import Value
from skmlp._onnx.table import Column, GraphInputs
from skmlp._onnx.tabular import cells_of
from skmlp.preprocessing import TabularPreprocessor


class ReadTable:
    """The twin of `novelty.reader_of`."""

    def __init__(
        self, inputs: GraphInputs, columns: Sequence[Column], preprocessor: Preprocessor
    ) -> None:
        self.inputs, self.columns, self.categories = inputs, columns, categories_of(preprocessor)
        if isinstance(preprocessor, TabularPreprocessor):
            self.cells = cells_of(inputs, preprocessor, columns)
            self.columns = self.cells.columns

    def numbers(self, columns: Sequence[int]) -> Value:
        """Some columns of numbers or dates."""
        return self.inputs.numbers(self.columns[column] for column in columns)

    def levels(self, column: int) -> Value:
        """The levels of a categorical column, of which 0 is unknown."""
        return self.cells.find_levels(self.categories[column])

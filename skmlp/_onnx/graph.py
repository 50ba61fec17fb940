"""A small builder of ONNX graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from skmlp._engine.config import __version__

# Pinned, because runtimes refuse versions newer than they are. These are the oldest that can strip
# a string and look up a float64.
OPSETS = {"": 20, "ai.onnx.ml": 4}
IR_VERSION = 9
#: The name of the first dimension of every input and output.
ROWS = "n_samples"
#: The start of every inner name. Inputs are kept from having it.
INNER = "skmlp."

FLOAT, DOUBLE, INTEGER, BOOLEAN, STRING = map(np.dtype, ("f4", "f8", "i8", "?", "O"))

_BOOLEAN_OPERATORS = {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "RegexFullMatch"}


def refusal(what: str, reason: str) -> ValueError:
    """The error for a part of a model that has no ONNX form."""
    return ValueError(f"Cannot export {what} to ONNX: {reason}")


def refuse_unknown(what: str, found: Iterable[str], known: Iterable[str]) -> None:
    """Leaving out a part that this package has gained would change the predictions in silence."""
    if unknown := sorted(set(found) - set(known)):
        raise refusal(what, f"it has parts that the exporter does not know, {unknown}.")


def encodable(text: str) -> str:
    """Text that UTF-8 can hold, which a lone surrogate is not."""
    return text.encode(errors="backslashreplace").decode()


def element_type(dtype: np.dtype) -> int:
    """ONNX's number for a dtype."""
    return helper.np_dtype_to_tensor_dtype(dtype)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. Arithmetic adds nodes; arrays in it become constants of its dtype."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """The result of an operator whose inputs are this tensor and others of its dtype."""
        dtype = BOOLEAN if operator in _BOOLEAN_OPERATORS else self.dtype
        return self.graph.node(operator, [self, *map(self.like, others)], dtype, **attributes)

    def shaped(self, operator: str, integers: Any, **attributes: Any) -> "Value":
        """The result of an operator whose second input is a shape, axes or indices."""
        if not isinstance(integers, Value):
            integers = self.graph.constant(integers, INTEGER)
        return self.graph.node(operator, [self, integers], self.dtype, **attributes)

    def like(self, other: Any) -> "Value":
        """A tensor as it is, and anything else as a constant of this one's dtype."""
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def cast(self, dtype: np.dtype) -> "Value":
        """This tensor in another dtype."""
        if dtype == self.dtype:
            return self
        return self.graph.node("Cast", [self], dtype, to=element_type(dtype))

    def columns(self, positions: Any) -> "Value":
        """Some columns. A single integer drops the axis."""
        return self.shaped("Gather", positions, axis=1)

    def reshape_rows(self, *shape: int) -> "Value":
        """The same rows, each in another shape."""
        return self.shaped("Reshape", [-1, *shape])

    def replace(self, condition: "Value", replacement: Any) -> "Value":
        """This tensor, with a replacement where the condition holds."""
        return self.graph.node("Where", [condition, self.like(replacement), self], self.dtype)

    def fill(self, value: Any, dtype: np.dtype | None = None) -> "Value":
        """One column of a value, with this tensor's rows and by default its dtype."""
        n_rows = self.graph.node("Shape", [self], INTEGER, end=1)
        cell = self.graph.constant(value, self.dtype if dtype is None else dtype)
        return cell.shaped("Expand", n_rows.apply("Concat", [1], axis=0))

    def shift(self, offset: Any) -> "Value":
        """Add an offset in the user's units. onnxruntime drops an Add of what is 0 in float32."""
        return self.apply("Sum", offset)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.apply("MatMul", other)

    def __neg__(self) -> "Value":
        return self.apply("Neg")


def side_by_side(parts: Sequence[Value], axis: int = 1) -> Value:
    """Concatenate tensors."""
    return parts[0].apply("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


class Graph:
    """Nodes and constants, in the order in which they run."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._n_names = self._n_bytes = 0

    def fresh(self, hint: str, dtype: np.dtype) -> Value:
        """A tensor with a new name, which a node has yet to compute."""
        self._n_names += 1
        return Value(self, f"{INNER}{hint}_{self._n_names}", dtype)

    def constant(self, values: Any, dtype: np.dtype) -> Value:
        """Store an array."""
        result, array = self.fresh("constant", dtype), np.asarray(values, dtype)
        self._n_bytes += array.nbytes
        if self._n_bytes >= 2**31:
            raise refusal("this model", "its arrays exceed the 2 GiB that an ONNX file can hold.")
        self._constants.append(numpy_helper.from_array(array, result.name))
        return result

    def node(
        self, operator: str, inputs: Sequence[Value], dtype: np.dtype, **attributes: Any
    ) -> Value:
        """Add an operator that has one result."""
        result = self.fresh(operator, dtype)
        self.compute([result], operator, inputs, **attributes)
        return result

    def compute(
        self, results: Sequence[Value], operator: str, inputs: Sequence[Value], **attributes: Any
    ) -> None:
        """Add the operator that computes these tensors."""
        sources, targets = [v.name for v in inputs], [v.name for v in results]
        self.nodes.append(helper.make_node(operator, sources, targets, targets[0], **attributes))

    def inline(self, other: onnx.GraphProto, source: Value) -> Value:
        """Run another graph on a tensor, and return its last output."""
        other = onnx.compose.add_prefix_graph(other, self.fresh("step", DOUBLE).name + ".")
        self.compute([Value(self, other.input[0].name, source.dtype)], "Identity", [source])
        self.nodes += other.node
        self._constants += other.initializer
        dtype = helper.tensor_dtype_to_np_dtype(other.output[-1].type.tensor_type.elem_type)
        return Value(self, other.output[-1].name, dtype)

    def output(self, name: str, value: Value, row_shape: Sequence[int]) -> None:
        """Make a tensor an output."""
        self.compute([Value(self, name, value.dtype)], "Identity", [value])
        self._outputs.append(describe(name, value.dtype, row_shape))

    @property
    def output_names(self) -> list[str]:
        """The outputs so far."""
        return [output.name for output in self._outputs]

    def model(self, name: str, inputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """The finished model, without the constants that nothing reads."""
        read = {source for node in self.nodes for source in node.input}
        constants = [constant for constant in self._constants if constant.name in read]
        domains = {node.domain for node in self.nodes}
        return helper.make_model(
            helper.make_graph(self.nodes, name, inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid(d, v) for d, v in OPSETS.items() if d in domains],
            ir_version=IR_VERSION,
            producer_name="skmlp",
            producer_version=__version__,
        )


def describe(
    name: str, dtype: np.dtype, row_shape: Sequence[int], meaning: str = ""
) -> onnx.ValueInfoProto:
    """The declaration of an input or an output."""
    shape = [ROWS, *map(int, row_shape)]
    return helper.make_tensor_value_info(name, element_type(dtype), shape, meaning)

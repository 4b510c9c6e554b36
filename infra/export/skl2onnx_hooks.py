"""What skl2onnx calls when it meets an `ExpYJ`. It finds these through two methods, so nothing is registered."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from securefedyj.infra.export.formulas import finite, without_markers
from securefedyj.infra.export.onnx_graph import DOUBLE, INT64, Graph
from securefedyj_core.expressions.formulas import Formula, Number, clamped, named, power
from securefedyj_core.levels import in_single_precision
from securefedyj_core.summaries.power.parameters import ColumnParameters

FLOAT = 1  # of TensorProto
OPSET = 13  # the first in which Equal takes doubles


def shape_calculator(columns: int) -> Callable[[Any], None]:
    def calculate(operator: Any) -> None:
        from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

        first = operator.inputs[0]
        kind = DoubleTensorType if _output_type(operator) == DOUBLE else FloatTensorType
        operator.outputs[0].type = kind([first.get_first_dimension(), columns])

    return calculate


def converter(
    columns: Sequence[ColumnParameters], clip: float | None, markers: Mapping[int, Sequence[float]]
) -> Callable[[Any, Any, Any], None]:
    """It computes in double, whatever the pipeline's tensors hold."""

    def feature(index: int, column: ColumnParameters, is_single: bool) -> Formula:
        own = markers.get(index, ())
        observed = without_markers(Number(str(index)), list(map(in_single_precision, own)) if is_single else own)
        scaled = power(finite(observed), column)
        return clamped(named(scaled), -clip, clip) if clip and column.std is not None else scaled

    def convert(scope: Any, operator: Any, container: Any) -> None:
        graph = _TheirGraph(scope, container, [variable.full_name for variable in operator.inputs])
        is_single = _output_type(operator) == FLOAT
        matrix = graph.matrix(feature(index, column, is_single) for index, column in enumerate(columns))
        name = scope.get_unique_operator_name("Cast")
        container.add_node("Cast", [matrix], [operator.outputs[0].full_name], name=name, to=_output_type(operator))

    return convert


def _output_type(operator: Any) -> int:
    types = {variable.type.to_onnx_type().tensor_type.elem_type for variable in operator.inputs}
    return DOUBLE if DOUBLE in types else FLOAT


class _TheirGraph(Graph):
    def __init__(self, scope: Any, container: Any, inputs: Sequence[str]) -> None:
        super().__init__()
        self._scope, self._container = scope, container
        self._table = self.node("Concat", [self.node("Cast", [name], to=DOUBLE) for name in inputs], axis=1)

    def node(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        output, name = self._scope.get_unique_variable_name("expyj"), self._scope.get_unique_operator_name(operator)
        self._container.add_node(operator, list(inputs), [output], name=name, op_version=OPSET, **attributes)
        return output

    def constant(self, value: float) -> str:
        return self._initializer(DOUBLE, value)

    def column(self, name: str) -> str:
        return self.node("Gather", [self._table, self._initializer(INT64, int(name))], axis=1)

    def _initializer(self, kind: int, value: float) -> str:
        name = self._scope.get_unique_variable_name("expyj_constant")
        self._container.add_initializer(name, kind, [1], [value])
        return name

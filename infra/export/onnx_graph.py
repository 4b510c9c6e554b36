"""Spells expressions as ONNX nodes, on tensors of shape (rows, 1)."""

import copy
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from securefedyj.infra.export.formulas import features
from securefedyj.infra.tables import MISSING_MARKERS
from securefedyj_core.errors import InputError
from securefedyj_core.expressions.formulas import Alike, Computation, Constant, Formula, Holds, IsBlank, Number, OverRow
from securefedyj_core.levels import Spelling, as_number, is_numeral
from securefedyj_core.recipe.fitted import FittedRecipe

OUTPUT = "features"
INT64, DOUBLE = 7, 11  # of TensorProto
OPSET, OPSET_WITH_TEXT = 17, 20  # RegexFullMatch came with 20
IR_VERSION = 9  # that of opset 20. A newer one would only keep older runtimes out
SPACES = r"[\s\x{A0}]*"
_OPERATORS = {
    **{"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "<": "Less", "=": "Equal", "or": "Or"},
    **{"abs": "Abs", "ln": "Log", "exp": "Exp", "is missing": "IsNaN", "where": "Where"},
}


class Graph(ABC):
    """Where the nodes go: into a model of our own, or into skl2onnx's."""

    def __init__(self, texts: Collection[str] = ()) -> None:
        self._texts = texts  # the raw columns that are strings
        self._tensors: dict[Formula, str] = {}

    @abstractmethod
    def node(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        """Add a node, and return its output's name."""

    @abstractmethod
    def constant(self, value: float) -> str: ...

    @abstractmethod
    def column(self, name: str) -> str: ...

    def matrix(self, expressions: Iterable[Formula]) -> str:
        return self.node("Concat", [self._tensor(expression) for expression in expressions], axis=1)

    def _tensor(self, expression: Formula) -> str:
        if expression not in self._tensors:
            self._tensors[expression] = self._spell(expression)
        return self._tensors[expression]

    def _spell(self, expression: Formula) -> str:
        match expression:
            case Constant(value):
                return self.constant(value)
            case Number(column):
                return self.column(column)
            case IsBlank(column) if column in self._texts:
                return self._matches(column, "|".join(map(_escaped, ["", *MISSING_MARKERS])))
            case IsBlank(column):
                return self.node("IsNaN", [self.column(column)])
            case Holds(column, spelling) if column in self._texts:
                return self._matches(column, _pattern(spelling))
            case Holds(column, spelling):
                number = as_number(spelling.text)  # a word is in no cell, and nothing equals NaN
                return self.node(
                    "Equal", [self.column(column), self.constant(float("nan") if number is None else number)]
                )
            case Computation("named", (operand,)):
                return self._tensor(operand)
            case Computation(operation, operands):
                return self.node(_OPERATORS[operation], [self._tensor(operand) for operand in operands])
        raise TypeError(expression)

    def _matches(self, column: str, pattern: str) -> str:
        return self.node("RegexFullMatch", [self.column(column)], pattern=f"(?i){SPACES}(?:{pattern}){SPACES}")


def model(fitted: FittedRecipe) -> Any:
    """An `onnx.ModelProto`, with an input for each raw column that a feature needs."""
    try:
        from onnx import TensorProto, helper
    except ImportError:
        raise InputError("The export to ONNX needs the `onnx` extra. Install SecureFedYJ with it: .[onnx]") from None
    expressions, columns = features(fitted), fitted.sources
    if {OUTPUT, ""} & set(columns):
        raise InputError(
            f'An ONNX input cannot be nameless, or be named "{OUTPUT}" like the output. Rename the column.'
        )
    texts = {name for name in columns if _is_text(name, fitted)}

    own = _OwnGraph(helper, columns, texts)
    own.nodes.append(helper.make_node("Identity", [own.matrix(expressions.values())], [OUTPUT]))
    types = {name: TensorProto.STRING if name in texts else DOUBLE for name in columns}
    graph = helper.make_graph(
        own.nodes,
        "securefedyj",
        [helper.make_tensor_value_info(name, kind, ["rows", 1]) for name, kind in types.items()],
        [helper.make_tensor_value_info(OUTPUT, DOUBLE, ["rows", len(expressions)])],
        own.constants,
    )
    opset = helper.make_opsetid("", OPSET_WITH_TEXT if texts else OPSET)
    result = helper.make_model(graph, opset_imports=[opset], ir_version=IR_VERSION, producer_name="securefedyj")
    helper.set_model_props(result, {"feature_names": json.dumps(list(expressions)), "version": fitted.version or ""})
    return result


class _OwnGraph(Graph):
    def __init__(self, helper: Any, columns: Sequence[str], texts: Collection[str]) -> None:
        super().__init__(texts)
        self._helper = helper
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._constants: dict[str, str] = {}
        self._side_by_side = ""  # stands for any column, in the terms of an `OverRow`
        self._prefix = "_"  # no input's name starts with it
        while any(name.startswith(self._prefix) for name in columns):
            self._prefix += "_"

    def node(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        output = f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(self._helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: float) -> str:
        if (key := repr(float(value))) not in self._constants:
            self._constants[key] = f"{self._prefix}k{len(self.constants)}"
            self.constants.append(self._helper.make_tensor(self._constants[key], DOUBLE, [], [value]))
        return self._constants[key]

    def column(self, name: str) -> str:
        return self._side_by_side or name

    def _spell(self, expression: Formula) -> str:
        if not isinstance(expression, OverRow):
            return super()._spell(expression)
        terms = self.node("Concat", [self._terms(part) for part in expression.parts], axis=1)
        if expression.reduction == "sum":
            return self._row_sum(terms)
        is_missing, count = self.node("IsNaN", [terms]), sum(len(part.columns) for part in expression.parts)
        ordered = f"{self._prefix}{len(self.nodes)}_ordered"
        gaps_last = self.node("Where", [is_missing, self.constant(math.inf), terms])
        inputs = [gaps_last, self._list(INT64, [count])]
        self.nodes.append(self._helper.make_node("TopK", inputs, [ordered, f"{ordered}_from"], axis=1, largest=0))
        # The two middle ones of n values are at (n - 1)/2 and n/2, cut toward 0.
        n = self._row_sum(self.node("Cast", [self.node("Not", [is_missing])], to=DOUBLE))
        halves = self.node("Mul", [self.node("Sub", [n, self._list(DOUBLE, [1, 0])]), self.constant(0.5)])
        middles = self.node("GatherElements", [ordered, self.node("Cast", [halves], to=INT64)], axis=1)
        median = self.node("Mul", [self._row_sum(middles), self.constant(0.5)])
        return self.node("Where", [self.node("Equal", [n, self.constant(0)]), self.constant(math.nan), median])

    def _terms(self, part: Alike) -> str:
        """Every node works on each entry by itself, so those of one column do for all."""
        wide = copy.copy(self)
        wide._tensors, wide._side_by_side = {}, self.node("Concat", part.columns, axis=1)
        terms = wide._tensor(part.of_the_first)
        return self.node("Sub", [terms, self._list(DOUBLE, part.offsets)]) if part.offsets else terms

    def _row_sum(self, terms: str) -> str:
        return self.node("ReduceSum", [terms, self._list(INT64, [1])])

    def _list(self, kind: int, values: Sequence[float]) -> str:
        self.constants.append(
            self._helper.make_tensor(f"{self._prefix}k{len(self.constants)}", kind, [len(values)], values)
        )
        return str(self.constants[-1].name)


def _is_text(name: str, fitted: FittedRecipe) -> bool:
    """A column with levels is numbers if their values tell them apart. One without is as the centers had it."""
    settings = fitted.columns[name].settings
    if not settings.levels or (settings.finds_levels and name in fitted.texts):
        return name in fitted.texts
    spellings = settings.finder.spellings
    numbers = {at for (text, how), at in spellings.items() if how != "text" and as_number(text) is not None}
    listed = {at: level for at, level in enumerate(settings.levels) if at != settings.other}
    return any(at not in numbers or not is_numeral(level) for at, level in listed.items())


def _pattern(spelling: Spelling) -> str:
    if spelling.how == "text":
        return "|".join(dict.fromkeys([_escaped(spelling.text), _escaped(spelling.text.casefold())]))
    whole, _, fraction = spelling.text.removeprefix("-").partition(".")
    sign = "-" if spelling.text.startswith("-") else r"\+?"
    zeros = "0*" if spelling.how == "padded" else ""
    return sign + zeros + (rf"{'0?' if whole == '0' else whole}\.{fraction}0*" if fraction else rf"{whole}(?:\.0*)?")


def _escaped(text: str) -> str:
    """By code point, which is the one escape that RE2 takes for every character."""
    return "".join(each if each.isascii() and each.isalnum() else rf"\x{{{ord(each):X}}}" for each in text)

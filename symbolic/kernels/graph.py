"""The recorder: arithmetic on `Node`s builds a graph, with constants folded and repeats shared."""

import math
import numbers
import operator
import struct
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symbolic.readings.arrays import FUNCTIONS
from symbolic.readings.ops import integer_power

_FOLD = FUNCTIONS | {
    "add": np.add,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "at_most": np.less_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}
_CONDITIONS = {"less", "at_most", "equal", "and", "or", "not"}


def _binary(combine: Callable[["Node", "Node"], "Node"], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Node", other: Any) -> Any:
        if isinstance(other, numbers.Real | np.bool_) or getattr(other, "is_number", False):
            other = self.graph.constant(other)
        elif not isinstance(other, Node):
            return NotImplemented
        return combine(other, self) if reflected else combine(self, other)

    return method


def _operation(name: str) -> Callable[["Node", "Node"], "Node"]:
    return lambda a, b: a.graph.apply(name, a, b)


class Node:
    """One scalar of one run. `depth` is that of the innermost region whose inputs it depends on."""

    __slots__ = ("args", "depth", "detail", "graph", "index", "is_condition", "op")

    def __init__(self, graph: "Graph", op: str, args: tuple["Node", ...], detail: Any, is_condition: bool):
        self.graph, self.op, self.args, self.detail, self.is_condition = graph, op, args, detail, is_condition
        self.depth: int = max((argument.depth for argument in args), default=0)
        self.index = graph.size = graph.size + 1

    __add__ = __radd__ = _binary(_operation("add"))
    __mul__ = __rmul__ = _binary(_operation("mul"))
    __and__ = __rand__ = _binary(_operation("and"))
    __or__ = __ror__ = _binary(_operation("or"))
    __sub__, __rsub__ = _binary(lambda a, b: a + -b), _binary(lambda a, b: a + -b, reflected=True)
    __truediv__, __rtruediv__ = _binary(_operation("div")), _binary(_operation("div"), reflected=True)
    __lt__, __gt__ = _binary(_operation("less")), _binary(_operation("less"), reflected=True)
    __le__, __ge__ = _binary(_operation("at_most")), _binary(_operation("at_most"), reflected=True)

    def __neg__(self) -> "Node":
        return self.graph.apply("neg", self)

    def __invert__(self) -> "Node":
        return self.graph.apply("not", self)

    def __abs__(self) -> "Node":
        return self.graph.apply("abs", self)

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, numbers.Integral):
            return integer_power(self, int(exponent))
        return self.graph.apply("pow", self, exponent)

    def __rpow__(self, base: Any) -> "Node":
        return self.graph.apply("pow", base, self)

    def __bool__(self) -> bool:
        raise TypeError("A traced value is unknown until the run; use ops.where or ops.iterate, not if or while.")


@dataclass(eq=False)
class Region:
    """A loop's body or a subroutine: results from its own inputs and from nodes captured outside."""

    inputs: list[Node]
    results: list[Node]
    captured: list[Node]
    nodes: list[Node]


def needed(roots: Iterable[Node], known: Container[Node] = (), depth: int = 0) -> list[Node]:
    """The nodes that the roots need, in recorded order. The walk stops at nodes above `depth`."""
    seen: set[Node] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in seen and node not in known:
            seen.add(node)
            if node.depth >= depth:
                pending.extend(node.args)
    return sorted(seen, key=operator.attrgetter("index"))


class Graph:
    """Every rewrite here keeps the value to the bit, but for fused multiply-adds and 0·x = 0."""

    def __init__(self) -> None:
        self.size = 0
        self.depth = 0
        self._recorded: dict[Hashable, Node] = {}

    def node(self, op: str, args: Sequence[Node], detail: Any = None, is_condition: bool = False) -> Node:
        key = (op, *args, struct.pack("d?", detail, is_condition) if op == "constant" else detail)
        if key not in self._recorded:
            self._recorded[key] = Node(self, op, tuple(args), detail, is_condition)
        return self._recorded[key]

    def constant(self, value: Any) -> Node:
        if isinstance(value, Node):
            return value
        return self.node("constant", (), float(value), isinstance(value, bool | np.bool_))

    def input(self, is_condition: bool = False) -> Node:
        node = Node(self, "input", (), None, is_condition)
        node.depth = self.depth
        return node

    def region(self, like: Sequence[Node], body: Callable[[list[Node]], Sequence[Any]]) -> Region:
        """Record `body` on fresh inputs. What does not depend on them is left outside, to be done once."""
        self.depth += 1
        inputs = [self.input(node.is_condition) for node in like]
        results = [self.constant(result) for result in body(inputs)]
        nodes = needed(results, depth=self.depth)
        captured = [node for node in nodes if node.depth < self.depth and node.op != "constant"]
        self.depth -= 1
        return Region(inputs, results, captured, [n for n in nodes if n.depth > self.depth])

    def enter(self, op: str, region: Region, args: Sequence[Node], like: Sequence[Node], count: int = 0) -> list[Node]:
        """Record a use of a region, and give a node for each of its outputs."""
        whole = self.node(op, [*args, *region.captured], (region, count))
        return [self.node("pick", [whole], index, node.is_condition) for index, node in enumerate(like)]

    def apply(self, op: str, *operands: Any) -> Node:
        args = [self.constant(operand) for operand in operands]
        if op == "where":
            condition, a, b = args
            if condition.op == "constant" or a is b:
                return a if a is b or condition.detail else b
            return self.node(op, args, is_condition=a.is_condition)
        if all(argument.op == "constant" for argument in args):
            with np.errstate(all="ignore"):
                return self.constant(_FOLD[op](*(argument.detail for argument in args)))
        if op in _REWRITES:
            return _REWRITES[op](self, *args)
        if op in ("and", "or") and any(argument.op == "constant" for argument in args):
            fixed, other = sorted(args, key=lambda argument: argument.op != "constant")
            return other if bool(fixed.detail) == (op == "and") else fixed
        return self.node(op, args, is_condition=op in _CONDITIONS)


def unsigned(node: Node) -> tuple[bool, Node]:
    """Split off a minus sign, so that x·y and (-x)·y are one product."""
    if node.op == "neg":
        return True, node.args[0]
    if node.op == "constant" and node.detail < 0:
        return True, node.graph.constant(-node.detail)
    return False, node


def _is(node: Node, value: float) -> bool:
    return node.op == "constant" and node.detail == value


def _multiply(graph: Graph, a: Node, b: Node) -> Node:
    (minus_a, a), (minus_b, b) = unsigned(a), unsigned(b)
    if _is(a, 0) or _is(b, 0):
        return graph.constant(0)
    if _is(a, 1) or _is(b, 1):
        product = b if _is(a, 1) else a
    else:
        product = graph.node("mul", sorted((a, b), key=operator.attrgetter("index")))
    return -product if minus_a != minus_b else product


def _divide(graph: Graph, a: Node, b: Node) -> Node:
    if _is(a, 0) or (b.op == "constant" and abs(math.frexp(b.detail)[0]) == 0.5):
        return a if _is(a, 0) else a * (1 / b.detail)
    (minus_a, a), (minus_b, b) = unsigned(a), unsigned(b)
    quotient = graph.node("div", (a, b))
    return -quotient if minus_a != minus_b else quotient


def _add(graph: Graph, a: Node, b: Node) -> Node:
    if _is(a, 0) or _is(b, 0):
        return b if _is(a, 0) else a
    # Which product is fused depends on the operands' places alone, so equal code rounds equally.
    if unsigned(b)[1].op != "mul" and (unsigned(a)[1].op == "mul" or unsigned(a)[1].index > unsigned(b)[1].index):
        a, b = b, a
    minus, term = unsigned(b)
    if minus:
        return -_add(graph, -a, term)
    if term.op == "mul" and unsigned(a)[1] is not term:
        return graph.node("fma", (*term.args, a))
    return graph.node("add", (a, b))


_REWRITES: dict[str, Callable[..., Node]] = {
    "add": _add,
    "mul": _multiply,
    "div": _divide,
    "neg": lambda graph, x: x.args[0] if x.op == "neg" else graph.node("neg", [x]),
    "abs": lambda graph, x: graph.node("abs", [unsigned(x)[1]]),
}

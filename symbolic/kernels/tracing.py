"""The traced reading: it records what one run does, for `lowering` to compile."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import sympy

from symbolic.kernels.graph import Graph, Node, Region
from symbolic.kernels.vectormath import INLINED
from symbolic.readings.arrays import as_float
from symbolic.readings.expressions import elementwise
from symbolic.readings.ops import MAX_ITERATIONS, Batch, Ops, T, Value
from symbolic.readings.trees import map_tree, refill, scalars, vector

# Up to here, writing the data into the code pays: ones and zeros fold away.
UNROLLED_ROWS = 8
UNROLLED_NODES = 3_000


class TracedOps(Ops):
    """`data` holds the tables that the kernel reads at run time, column by column."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = Graph()
        self.data: list[Any] = []
        self._offsets: dict[int, int] = {}
        self._subroutines: dict[Hashable, tuple[Region, Any, Value]] = {}

    def nodes(self, tree: Any) -> list[Node]:
        return [self.graph.constant(scalar) for scalar in scalars(tree)]

    def number(self, value: sympy.Expr) -> Value:
        return self.graph.constant(as_float(value))

    def primitive(self, name: str, *args: Value) -> Value:
        def record(*operands: Any) -> Node:
            first = self.graph.constant(operands[0])
            if name in INLINED and first.op != "constant":
                return INLINED[name](first)
            return self.graph.apply(name, *operands)

        return elementwise(record, *args)

    def iterate(
        self, condition: Callable[[T], Value], body: Callable[[T], T], state: T, limit: int = MAX_ITERATIONS
    ) -> T:
        """A lane whose condition has failed keeps its state while the others go on."""
        state = refill(state, self.nodes(state))
        carried = (state, self.tally)

        def turn(inputs: list[Node]) -> list[Node]:
            old, self.tally = refill(carried, inputs[1:])
            new = self.nodes((body(old), self.tally))
            if len(new) != len(inputs) - 1:
                raise ValueError("The body of ops.iterate changed the shape of its state; keep it the same.")
            going = inputs[0] & condition(refill(state, new))
            return [going, *self.where(inputs[0], new, inputs[1:])]

        start = self.nodes((condition(state), carried))
        outputs = self.graph.enter("loop", self.graph.region(start, turn), start, start, limit)
        state, self.tally = refill(carried, outputs[1:])
        return state

    def shared(self, key: Hashable, function: Callable[..., T], *args: Any) -> T:
        arguments, before = self.nodes(args), self.tally
        if key not in self._subroutines:
            self.tally = 0
            region, shape = self._region(arguments, lambda inputs: (function(*refill(args, inputs)), self.tally))
            self._subroutines[key] = (region, shape, self.tally)
        region, shape, work = self._subroutines[key]
        result: T
        result, counted = refill(shape, self.graph.enter("call", region, arguments, region.results))
        self.tally = before + (counted if isinstance(work, Node) else work)
        return result

    def mean_over_rows(self, total: Callable[[Value], T], table: Any, batch: Batch | None = None) -> T:
        if batch is None and (table.dtype == object or self._is_small(total, table)):
            return super().mean_over_rows(total, table)
        rows = batch or Batch(len(table), len(table), lambda position: position)

        def term(position: Node) -> Any:
            value = total(self._row(table, self.graph.constant(rows.row(position))))
            if isinstance(rows.count, Node):
                return map_tree(lambda leaf: self.where(position < rows.count, leaf, 0), value)
            return value

        zero = self.graph.constant(0)
        if rows.size == 1:
            return term(zero)  # type: ignore[no-any-return]
        _, shape = self._region([zero], lambda inputs: term(inputs[0]))
        start = [zero] * len(scalars(shape))

        def add_row(inputs: list[Node]) -> list[Node]:
            return [a + b for a, b in zip(inputs[1:], scalars(term(inputs[0])), strict=True)]

        sums = self.graph.enter("sum", self.graph.region([zero, *start], add_row), [], start, rows.size)
        mean: T = refill(shape, [value * (1 / rows.count) for value in sums])
        return mean

    def _region(self, like: list[Node], function: Callable[[list[Node]], Any]) -> tuple[Region, Any]:
        """Record a function that gives nested values, and keep their shape."""
        shapes = []

        def body(inputs: list[Node]) -> list[Node]:
            shapes.append(function(inputs))
            return self.nodes(shapes[0])

        return self.graph.region(like, body), shapes[0]

    def _is_small(self, total: Callable[[Value], Any], table: Any) -> bool:
        if len(table) > UNROLLED_ROWS:
            return False
        like = [self.graph.constant(0)] * table.shape[1]
        one_row, _ = self._region(like, lambda inputs: total(vector(inputs)[None]))
        return len(table) * len(one_row.nodes) <= UNROLLED_NODES

    def _row(self, table: Any, index: Node) -> Value:
        """One row, as a matrix."""
        if table.dtype == object:  # symbols have no place in memory
            row, *others = self.array(table)
            for place, other in enumerate(others, 1):
                row = self.where(self.equal(index, place), other, row)
            return row[None]
        if id(table) not in self._offsets:
            self._offsets[id(table)] = sum(column.size for column in self.data)
            self.data.append(np.ravel(table, order="F"))
        starts = range(self._offsets[id(table)], self._offsets[id(table)] + table.size, len(table))
        return vector(self.graph.node("load", [index], (start, len(table))) for start in starts)[None]

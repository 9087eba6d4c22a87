"""What every reading offers, and the interpreter that evaluates a SymPy formula with it."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import sympy

from symbolic.formulas import functions
from symbolic.formulas.names import name_of
from symbolic.formulas.numbers import exact
from symbolic.readings.trees import map_tree, vector

Value = Any  # a scalar or an array, of whichever reading is in use
T = TypeVar("T")

MAX_ITERATIONS = 10_000


class Batch(NamedTuple):
    """Some rows of a table: `row(i)` for each position i below `count`, which is at most `size`."""

    size: int
    count: Value
    row: Callable[[Value], Value]


class Ops(ABC):
    """The arithmetic that `+ - * / @` do not cover. Code written against it runs on every reading."""

    is_exact = False

    def __init__(self, params: Mapping[str, Value] | None = None) -> None:
        self.params = dict(params or {})
        self.tally: Value = 0  # work done so far; `iterate` carries it through loops

    @abstractmethod
    def number(self, value: sympy.Expr) -> Value:
        """An exact number as a scalar of this reading."""

    @abstractmethod
    def primitive(self, name: str, *args: Value) -> Value:
        """An elementwise function of `arrays.FUNCTIONS`."""

    def const(self, value: Any) -> Value:
        """A number, or a SymPy expression of the parameters, as a scalar of this reading."""
        return self.evaluate([exact(value)], {})[0]

    def call(self, function: Any, *args: Value) -> Value:
        """Apply a SymPy function elementwise."""
        if function in functions.PRIMITIVES:
            return self.primitive(functions.PRIMITIVES[function], *args)
        return function.compute(self, *args)

    def sqrt(self, x: Value) -> Value:
        return self.call(sympy.sqrt, x)

    def exp(self, x: Value) -> Value:
        return self.call(sympy.exp, x)

    def log(self, x: Value) -> Value:
        return self.call(sympy.log, x)

    def abs(self, x: Value) -> Value:
        return self.call(functions.Magnitude, x)

    def less(self, a: Value, b: Value) -> Value:
        return self.primitive("less", a, b)

    def equal(self, a: Value, b: Value) -> Value:
        return self.primitive("equal", a, b)

    def maximum(self, a: Value, b: Value) -> Value:
        """The larger, elementwise. NaN in `a` carries over."""
        return self.where(self.less(a, b), b, a)

    def minimum(self, a: Value, b: Value) -> Value:
        """The smaller, elementwise. NaN in `a` carries over."""
        return self.where(self.less(b, a), b, a)

    def largest(self, x: Value) -> Value:
        """The maximum along the last axis."""
        return reduce(self.maximum, self.unstack(x))

    def overflow_guard(self, x: Value) -> Value:
        """What to subtract along the last axis so that exponentials cannot overflow."""
        return 0 if self.is_exact else self.largest(x)[..., None]

    def dot(self, a: Value, b: Value) -> Value:
        return a @ b

    def where(self, condition: Value, a: T, b: Any) -> T:
        """`a` where the condition holds, else `b`. Both may be arrays, or nested state of one structure."""
        chosen: T = map_tree(lambda x, y: self.primitive("where", condition, x, y), a, b)
        return chosen

    def iterate(
        self, condition: Callable[[T], Value], body: Callable[[T], T], state: T, limit: int = MAX_ITERATIONS
    ) -> T:
        """Apply `body` while `condition` holds, `limit` times at most."""
        state = map_tree(lambda leaf: np.bool_(leaf) if isinstance(leaf, bool) else leaf, state)
        for _ in range(limit):
            if not self.holds(condition(state)):
                break
            state = body(state)
        return state

    def is_condition(self, value: Value) -> bool:
        return isinstance(value, bool | np.bool_) or getattr(value, "is_condition", False)

    def holds(self, condition: Value) -> bool:
        return bool(condition)

    def shared(self, key: Hashable, function: Callable[..., T], *args: Any) -> T:
        """`function(*args)`. A kernel keeps one copy of the code for all calls with this key."""
        return function(*args)

    def stack(self, items: Sequence[Value]) -> Value:
        """Scalars as a vector."""
        return vector(items)

    def identity(self, size: int) -> Value:
        return self.array(np.eye(size))

    def unstack(self, x: Value) -> list[Value]:
        """The entries along the last axis."""
        return list(np.moveaxis(x, -1, 0))

    def concatenate(self, parts: Sequence[Value]) -> Value:
        return np.concatenate(parts, axis=-1).view(type(parts[0]))

    def array(self, table: Any) -> Value:
        """A table of numbers or SymPy expressions as an array of this reading."""
        return vector(map(self.const, table.flat)).reshape(table.shape)

    def mean_over_rows(self, total: Callable[[Value], T], table: Any, batch: Batch | None = None) -> T:
        """The mean over a table's rows, given the function that sums over a matrix of them."""
        if batch is not None:
            table = table[np.asarray(batch.row(np.arange(float(batch.count)))).astype(int)]
        share = self.number(sympy.Rational(1, len(table)))
        mean: T = map_tree(lambda leaf: leaf * share, self.sum_over_rows(total, self.array(table)))
        return mean

    def sum_over_rows(self, total: Callable[[Value], T], rows: Value) -> T:
        return total(rows)

    def evaluate(self, formulas: Sequence[sympy.Expr], values: Mapping[sympy.Symbol, Value]) -> list[Value]:
        """Stabilised formulas, elementwise. A symbol that `values` lacks is a parameter."""
        known = dict(values)

        def visit(part: sympy.Basic) -> Value:
            if part not in known:
                known[part] = self._combine(part, visit)
            return known[part]

        return [visit(formula) for formula in formulas]

    def _combine(self, part: sympy.Basic, visit: Callable[[sympy.Basic], Value]) -> Value:
        if part.is_Symbol:
            if name_of(part) not in self.params:
                raise ValueError(f"{part} has no value here; keep it as an attribute of the method and pass params=.")
            return self.params[name_of(part)]
        if part.is_number:
            return self.number(part)
        match part:
            case sympy.Add():
                return reduce(operator.add, map(visit, part.args))
            case sympy.Mul():
                return reduce(operator.mul, map(visit, part.args))
            case sympy.Pow() if part.exp.is_Integer:
                return integer_power(visit(part.base), int(part.exp))
            case sympy.Pow() if part.exp in (sympy.S.Half, -sympy.S.Half):
                return integer_power(self.sqrt(visit(part.base)), int(2 * part.exp))
            case sympy.Piecewise():
                result = self.number(sympy.nan)
                for value, test in reversed(part.args):
                    result = visit(value) if test == sympy.true else self.where(visit(test), visit(value), result)
                return result
            case sympy.StrictLessThan() | sympy.StrictGreaterThan():
                return self.less(visit(part.lts), visit(part.gts))
            case sympy.Eq():
                return self.equal(*map(visit, part.args))
            case sympy.LessThan() | sympy.GreaterThan() | sympy.Ne():
                return ~visit(part.negated)
            case sympy.And() | sympy.Or():
                return reduce(operator.and_ if part.func is sympy.And else operator.or_, map(visit, part.args))
            case sympy.Not():
                return ~visit(part.args[0])
            case sympy.ITE():
                return visit(part.to_nnf())
        return self.call(part.func, *map(visit, part.args))


def integer_power(base: Value, exponent: int) -> Value:
    """By repeated squaring."""
    if exponent < 0:
        return integer_power(1 / base, -exponent)
    if exponent <= 1:
        return base if exponent else base * 0 + 1
    half = integer_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half

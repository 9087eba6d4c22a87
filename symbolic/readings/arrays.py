"""The NumPy reading: float64 arrays, with matrix products on BLAS."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from importlib import import_module
from typing import Any

import numpy as np
import sympy

from symbolic.formulas.functions import plain
from symbolic.readings.ops import Ops, T, Value
from symbolic.readings.trees import map_tree

BLOCK_ROWS = 512
_SLOW_IN_NUMPY = ("tanh", "exp", "expm1", "log1p")
_WORTH_COMPILING = 20_000  # values in one array


def _on_bits(function: Callable[..., Any]) -> Callable[..., Any]:
    """An integer operation on the 64 bits of each float."""
    return lambda *args: function(*(np.asarray(x, np.float64).view(np.uint64) for x in args)).view(np.float64)


def _where(condition: Any, a: Any, b: Any) -> Any:
    return np.asarray(np.where(condition, a, b))[()]


def bits(pattern: int) -> float:
    """The float with these 64 bits, as an operand of the `bit_` functions."""
    return float(np.uint64(pattern).view(np.float64))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for names in (
            "exp expm1 log log1p sqrt pow abs floor less equal",
            "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh",
        )
        for name in names.split()
    },
    "erf": lambda x: import_module("scipy.special").erf(x),
    "erfc": lambda x: import_module("scipy.special").erfc(x),
    "where": _where,
    "bit_and": _on_bits(np.bitwise_and),
    "bit_or": _on_bits(np.bitwise_or),
    "bit_xor": _on_bits(np.bitwise_xor),
    "bit_add": _on_bits(np.add),
    "bit_mul": _on_bits(np.multiply),
    "bit_shl": _on_bits(np.left_shift),
    "bit_lshr": _on_bits(np.right_shift),
}


@lru_cache(maxsize=4096)
def as_float(value: sympy.Expr) -> np.float64:
    return np.float64(float(plain(value)))


class ArrayOps(Ops):
    """Weights are the last axis. A loss also takes leading axes, one point each."""

    def number(self, value: sympy.Expr) -> Value:
        return as_float(value)

    def primitive(self, name: str, *args: Value) -> Value:
        if name in _SLOW_IN_NUMPY and np.size(args[0]) >= _WORTH_COMPILING:
            return import_module("symbolic.kernels.ufuncs").apply(name, *args)
        return FUNCTIONS[name](*args)

    def largest(self, x: Value) -> Value:
        return x.max(axis=-1)

    def stack(self, items: Sequence[Value]) -> Value:
        return np.stack(np.broadcast_arrays(*items), axis=-1)

    def sum_over_rows(self, total: Callable[[Value], T], rows: Value) -> T:
        """In blocks, so that memory does not grow with the rows and each block's arrays stay in the cache."""
        blocks = np.array_split(rows, math.ceil(len(rows) / BLOCK_ROWS))
        return reduce(lambda sums, block: map_tree(operator.add, sums, total(block)), blocks[1:], total(blocks[0]))

    def array(self, table: Any) -> Value:
        return table if table.dtype != object else np.array(super().array(table), dtype=np.float64)

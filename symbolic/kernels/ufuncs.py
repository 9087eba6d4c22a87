"""The inlined functions over whole arrays. Without AVX-512, NumPy's own take up to ten times as long."""

from functools import cache

import numpy as np

from symbolic.formulas.numbers import Floats
from symbolic.kernels import machine
from symbolic.kernels.driver import RUN
from symbolic.kernels.graph import Graph
from symbolic.kernels.lowering import Function, Module
from symbolic.kernels.vectormath import INLINED

_WIDTH = 16


@cache
def _compiled(name: str) -> machine.Code:
    """Maps `%count` values, a multiple of the width, from `%rows` to `%results`."""
    x = Graph().input()
    y = INLINED[name](x)
    run = Function(module := Module([y]), _WIDTH)
    with run.repeat(["i64"], ["0"]) as ((index,), ending):
        [value] = run.values([y], {x: run.load(run.slot("%rows", index), 0)})
        run.store(run.slot("%results", index), 0, value)
        index = run.emit(f"add i64 {index}, {_WIDTH}")
        ending += [run.emit(f"icmp ult i64 {index}, %count"), index]
    run.lines.append("ret i32 0")
    module.parts["run"] = run.define(RUN)
    return machine.compile_ir(str(module), machine.host())


def apply(name: str, x: Floats) -> Floats:
    """For at least 16 values."""
    x = np.ascontiguousarray(x, dtype=np.float64)
    result, run = np.empty_like(x), _compiled(name).run
    for first, count in (0, x.size - x.size % _WIDTH), (x.size - _WIDTH, _WIDTH):  # the second takes the odd end
        run(x.ctypes.data + 8 * first, result.ctypes.data + 8 * first, count, None, None, None, None, 0)
    return result

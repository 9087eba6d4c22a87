"""A program applies one function to each row of a table until that row is done.

`Kernel` compiles the function and `Interpreter` calls it on NumPy arrays. Both work in short slices
and call `pulse` between them, so that long work can show progress and be interrupted.
"""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from symbolic.formulas.numbers import Floats
from symbolic.kernels import machine
from symbolic.kernels.driver import STATE, write_driver
from symbolic.kernels.graph import Node
from symbolic.kernels.lowering import PARTS, Module
from symbolic.kernels.tracing import TracedOps
from symbolic.readings.arrays import ArrayOps
from symbolic.readings.ops import Ops, Value
from symbolic.readings.trees import leaves, map_tree, refill, scalars

SLICE_SECONDS = 0.05
LOG_VALUES = 1 << 20  # the most that one slice may log


class Turn(NamedTuple):
    """What one application gives: a result if `done`, else the state to go on from."""

    result: Any
    state: Any = None
    done: Value = True
    log: Any = None  # (condition, values): a row to keep, for a lone run


class Output(NamedTuple):
    results: Floats
    log: Floats


class Recording(NamedTuple):
    """A `Turn` as nodes of a graph, and the tables that they read."""

    inputs: list[Node]
    state: list[Node]
    done: Node
    result: list[Node]
    log: list[Node]
    data: Floats
    repeats: bool


Body = Callable[[Ops, Any], Turn]
Pulse = Callable[[int, Floats], None]  # given the count of finished rows, and the states in progress


def flatten(tree: Any) -> Floats:
    """Nested floats and arrays as one row."""
    return np.concatenate([np.ravel(leaf) for leaf in leaves(tree)] or [np.empty(0)], dtype=np.float64)


def unflatten(shape: Any, table: Floats) -> Any:
    """Views of a row, or of a table's columns, nested like `shape`."""
    start = 0

    def take(leaf: Any) -> Any:
        nonlocal start
        size = math.prod(np.shape(leaf))
        start += size
        part = table[..., start - size : start].reshape(table.shape[:-1] + np.shape(leaf))[()]
        return part != 0 if isinstance(leaf, bool | np.bool_) else part

    return map_tree(take, shape)


def result_shape(body: Body, shape: Any) -> Any:
    """An example of a body's result, from one call on NumPy."""
    with np.errstate(all="ignore"):
        result = body(ArrayOps(), unflatten(shape, flatten(shape))).result
    return map_tree(lambda leaf: leaf if isinstance(leaf, bool | np.bool_) else np.zeros(np.shape(leaf))[()], result)


def record(body: Body, shape: Any) -> Recording:
    ops = TracedOps()
    inputs = [ops.graph.input(isinstance(x, bool | np.bool_)) for x in scalars(shape)]
    turn = body(ops, refill(shape, inputs))
    state = inputs if turn.state is None else ops.nodes(turn.state)
    done, result, log = ops.graph.constant(turn.done), ops.nodes(turn.result), ops.nodes(turn.log)
    data = np.concatenate([*ops.data, np.zeros(PARTS)])  # a vector load may pass the last row
    return Recording(inputs, state, done, result, log, data, turn.state is not None)


def first_fuel(module: Module, data: Floats) -> int:
    """Few enough turns for a slice that has not been timed."""
    return max(1, 200_000 // (module.size * max(1, data.size // 16)))


def next_fuel(fuel: int, seconds: float) -> int:
    """The turns that fill a slice, if `fuel` of them took `seconds`."""
    return max(1, int(fuel * min(16.0, SLICE_SECONDS / max(seconds, 1e-9))))


class Interpreter:
    """One row at a time on NumPy. `shape` is an example of the state."""

    def __init__(self, body: Body, shape: Any) -> None:
        self.body, self.shape = body, shape

    def __call__(self, rows: Floats, pulse: Pulse | None = None) -> Output:
        results, log = [], []
        with np.errstate(all="ignore"):
            for finished, row in enumerate(rows):
                turn = Turn(None, unflatten(self.shape, row), done=False)
                while not turn.done:
                    if pulse:
                        pulse(finished, flatten(turn.state)[None])
                    turn = self.body(ArrayOps(), turn.state)
                    if turn.log and turn.log[0]:
                        log.append(flatten(turn.log[1]))
                results.append(flatten(turn.result))
        return Output(np.array(results), np.array(log))


class Kernel:
    """Machine code that works on several rows at once, or on one if `lone`."""

    def __init__(self, body: Body, shape: Any, lone: bool = False, processor: machine.Processor | None = None):
        processor = processor or machine.host()
        turn = record(body, shape)
        module = Module([*turn.state, turn.done, *turn.result, *turn.log])
        self.width = 1 if lone else processor.width * _interleaving(module.size, turn.repeats, processor)
        self.ir = write_driver(module, self.width, turn.inputs, turn.state, turn.done, turn.result, turn.log)
        self.code = machine.compile_ir(self.ir, processor)
        self.data, self.first_fuel = turn.data, first_fuel(module, turn.data)
        self.inputs, self.outputs, self.logged = len(turn.inputs), len(turn.result), max(len(turn.log) - 1, 0)

    def __call__(self, rows: Floats, pulse: Pulse | None = None) -> Output:
        rows = np.ascontiguousarray(rows, dtype=np.float64).reshape(len(rows), self.inputs)
        results = np.empty((len(rows), self.outputs))
        lanes = np.zeros((STATE + self.inputs + self.outputs, self.width))
        control = np.zeros(2 + self.width, dtype=np.int64)
        memory = (rows.ctypes.data, results.ctypes.data, len(rows), lanes.ctypes.data, control.ctypes.data)
        fuel, logs = self.first_fuel, []
        while True:
            log = np.empty((fuel, self.logged))
            control[1], began = 0, time.perf_counter()
            unfinished = self.code.run(*memory, self.data.ctypes.data, log.ctypes.data, fuel)
            logs.append(log[: control[1]].copy())
            if not unfinished:
                return Output(results, np.concatenate(logs))
            if pulse:
                live = lanes[0] != 0
                pulse(int(control[0] - live.sum()), lanes[STATE : STATE + self.inputs, live].T)
            fuel = max(1, min(next_fuel(fuel, time.perf_counter() - began), LOG_VALUES // max(self.logged, 1)))


def _interleaving(size: int, repeats: bool, processor: machine.Processor) -> int:
    """A short turn is one chain of dependent operations; several vectors side by side hide its latency."""
    roomy = 2_500 if processor.width == 8 else 1_000  # AVX-512 has twice the registers
    return 1 if not repeats or size > roomy else 2 if size > 150 else 4


class Program(Protocol):
    def __call__(self, rows: Floats, pulse: Pulse | None = None) -> Output: ...

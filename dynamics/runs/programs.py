"""Chooses how a loss is read for numbers, and keeps what has been compiled for it."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from symbolic import Loss
from symbolic.formulas.names import name_of
from symbolic.formulas.numbers import Floats
from symbolic.kernels import cuda
from symbolic.kernels.programs import Body, Interpreter, Kernel, Program, Turn
from symbolic.readings.duals import directional
from symbolic.readings.ops import Ops, T, Value

MAX_COMPILED_WEIGHTS = 1_000  # past this, compiling takes seconds and BLAS is as fast
# One step of a kernel cannot be interrupted, so a pass over the data must stay short.
MAX_COMPILED_WORK = 5_000_000
# Past this many weights compiling takes longer than NumPy needs for one short run.
_QUICKLY_COMPILED = 200
_SHORT_RUN = 10  # steps for each weight
_SHORT_RUN_ROWS = 2_000_000  # steps times rows
_MAX_KEPT = 128

_kept: WeakKeyDictionary[Loss, dict[Hashable, Any]] = WeakKeyDictionary()
_making = threading.RLock()


def compiles(loss: Loss) -> bool:
    return (
        not loss.is_opaque
        and loss.size <= MAX_COMPILED_WEIGHTS
        and loss.size * loss.objective.rows <= MAX_COMPILED_WORK
    )


def kept(loss: Loss, key: Hashable, make: Callable[[], T]) -> T:
    """`make()`, remembered for as long as the loss lives."""
    with _making:
        store = _kept.setdefault(loss, {})
        if key not in store:
            if len(store) >= _MAX_KEPT:
                store.clear()
            store[key] = make()
        made: T = store[key]
        return made


def require_device(loss: Loss, device: str, here: bool = True) -> None:
    """`here` is false if the runs are done on other machines."""
    if device not in ("cpu", "cuda"):
        raise ValueError(f"There is no device {device!r}; choose 'cpu' or 'cuda'.")
    if device == "cuda" and not compiles(loss):
        raise ValueError(f"A GPU takes networks of up to {MAX_COMPILED_WEIGHTS:,} weights on small data; use the CPU.")
    if device == "cuda" and here:
        cuda.require_gpu()


def program(
    loss: Loss,
    key: Hashable,
    make: Callable[[], tuple[Body, Any]],
    lone: bool = False,
    steps: int = 1,
    device: str = "cpu",
) -> Program:
    """`make` gives the body and an example of its state. A kernel is compiled once for each key."""
    if device == "cuda":
        return kept(loss, (key, device), lambda: cuda.CudaKernel(*make()))
    short = steps <= _SHORT_RUN * loss.size and steps * loss.objective.rows <= _SHORT_RUN_ROWS
    if compiles(loss) and not (lone and short and loss.size > _QUICKLY_COMPILED):
        return kept(loss, (key, lone), lambda: Kernel(*make(), lone=lone))
    return Interpreter(*make())


def for_each_row(
    loss: Loss,
    key: Hashable,
    make: Callable[[], Callable[..., Any]],
    params: Mapping[str, Any],
    *columns: Any,
    lone: bool = False,
) -> Floats:
    """`make()(ops, *row)` for each row of the columns, with the loss's parameters bound."""
    names = tuple(map(name_of, loss.parameters))

    def build() -> tuple[Body, Any]:
        function = make()

        def body(ops: Ops, state: tuple[list[Value], dict[str, Value]]) -> Turn:
            row, ops.params = state
            return Turn(function(ops, *row))

        return body, ([np.zeros(np.shape(column)[1:])[()] for column in columns], blank(names))

    table = side_by_side(len(columns[0]), *columns, *(params[name] for name in names))
    return program(loss, key, build, lone)(table).results


def values_at(loss: Loss, points: Floats, params: Mapping[str, Any]) -> Floats:
    return for_each_row(loss, "value", lambda: loss.objective.value, params, points)[:, 0]


def gradients_at(loss: Loss, points: Floats, params: Mapping[str, Any]) -> Floats:
    return for_each_row(loss, "gradient", lambda: loss.objective.gradient, params, points)


def eigenvalues_at(loss: Loss, points: Floats, params: Mapping[str, Any]) -> Floats:
    """The Hessian's, ascending, from one compiled Hessian-vector product; zeros where it is not finite."""

    def product(ops: Ops, w: Value, v: Value) -> Value:
        return directional(ops, loss.objective.gradient, w, v)

    columns = [
        for_each_row(loss, "hvp", lambda: product, params, points, np.broadcast_to(v, points.shape))
        for v in np.eye(loss.size)
    ]
    return np.linalg.eigvalsh(np.nan_to_num(np.stack(columns, axis=1), posinf=0, neginf=0))


def side_by_side(count: int, *columns: Floats | float) -> Floats:
    """A table of `count` rows from matrices, columns and constants."""
    widths = [np.shape(column)[1] if np.ndim(column) == 2 else 1 for column in columns]
    table, start = np.empty((count, sum(widths))), 0
    for column, width in zip(columns, widths, strict=True):
        table[:, slice(start, start + width) if np.ndim(column) == 2 else start] = column
        start += width
    return table


def blank(names: Iterable[str]) -> dict[str, float]:
    """An example of the parameters, for a state's shape."""
    return dict.fromkeys(names, 0.0)

"""What the user asks of a run, checked and turned into numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from dynamics.training import Training
from integrators.contract import label
from integrators.schedules import k as STEP
from symbolic.formulas.names import by_name, name_of
from symbolic.formulas.numbers import Floats, exact, floats, whole
from symbolic.formulas.stable import stabilise
from symbolic.loss import Params, weight_array

MAX_STEPS = 10**15
MAX_RESULT_BYTES = 8 << 30
_STEP_NAMES = ("k", "step", "n", "t")


@dataclass(frozen=True)
class Plan:
    """`starts`, `dt` and each of `params` are broadcast to `shape`. `dt` is 0 for a method that picks it."""

    shape: tuple[int, ...]
    starts: Floats
    dt: Floats
    schedule: sympy.Expr | None
    params: Mapping[str, Floats]
    steps: int
    time: float
    tol: float | None
    seed: int
    target_loss: float | None = None
    device: str = "cpu"
    first: int = 0  # its first run's number in the whole sweep, which seeds that run's batches

    def part(self, runs: range) -> "Plan":
        """Some of its runs, in one row."""
        chosen = np.unravel_index(np.arange(runs.start, runs.stop), self.shape) if self.shape else np.newaxis
        return replace(
            self,
            shape=(len(runs),),
            starts=self.starts[chosen],
            dt=self.dt[chosen],
            params={name: value[chosen] for name, value in self.params.items()},
            first=self.first + runs.start,
        )


def make_plan(
    training: Training, starts: Any, dt: Any, steps: Any, time: Any, tol: Any, seed: Any, params: Params
) -> Plan:
    if not isinstance(training, Training):
        raise ValueError("A run takes a Training; pass Training(loss, Euler()).")
    adaptive = getattr(training.method, "adaptive", False)
    if dt is None and not adaptive:
        raise ValueError(f"{label(training.method)} needs a step size; pass dt=.")
    schedule, constants, symbols = _schedule(dt, params, training)
    if schedule is not None and adaptive:
        raise ValueError(f"{label(training.method)} chooses its own steps; give no schedule, or a first dt.")
    if (steps is None) == (time is None) and (time is None or not (adaptive or schedule is not None)):
        raise ValueError("A run needs one length; give either steps= or time=.")
    sizes = np.zeros(()) if dt is None or schedule is not None else _positive(dt, "dt")
    values = {
        name: floats(value, name)
        for name, value in by_name(params, (*training.parameters, *symbols), complete=True).items()
    }
    values = dict(sorted((values | constants).items()))
    end = math.inf if time is None else _one(time, "time")
    if steps is not None:
        count = whole(steps, "steps", least=0)
    elif adaptive or schedule is not None:  # so that it ends even if it never gets there
        count = int(np.clip(1e9 / (training.loss.size * training.loss.objective.rows), 1e4, 1e6))
    else:
        count = int(min(end / sizes.min(initial=math.inf), MAX_STEPS)) + 2
    if count > MAX_STEPS:
        raise ValueError(f"That is more than the limit of {MAX_STEPS:.0e} steps; ask for fewer, or a larger dt.")
    starts = getattr(training.loss.objective, "model_weights", None) if starts is None else starts
    if isinstance(starts, sympy.MatrixBase) and starts.shape == (training.loss.size, 1):
        starts = list(starts)  # SymPy's vectors are columns
    points = weight_array(starts, training.loss.size, "the start")
    shapes = {"the starts": points.shape[:-1], "dt": sizes.shape} | {name: x.shape for name, x in values.items()}
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"These shapes do not broadcast: {listed}; add axes, as in dt[:, None].") from None
    require_memory(math.prod(shape) * (training.loss.size + 6), "sweep fewer runs at a time")
    return Plan(
        shape,
        np.broadcast_to(points, (*shape, training.loss.size)),
        np.broadcast_to(sizes, shape),
        schedule,
        {name: np.broadcast_to(value, shape) for name, value in values.items()},
        count,
        end,
        None if tol is None else _one(tol, "tol"),
        whole(seed, "The seed", least=0),
    )


def require_memory(values: float, remedy: str) -> None:
    if 8 * values > MAX_RESULT_BYTES:
        raise ValueError(
            f"The result would take {8 * values / 2**30:,.0f} GiB and the limit is {MAX_RESULT_BYTES >> 30}; {remedy}."
        )


def _positive(value: Any, what: str) -> Floats:
    array = floats(value, what)
    if (array <= 0).any():
        raise ValueError(f"{what} is {array.min():g}; give a positive number.")
    return array


def _one(value: Any, what: str) -> float:
    if np.ndim(value):
        raise ValueError(f"{what} is the same for all runs; give one number.")
    return float(_positive(value, what))


def _schedule(
    dt: Any, params: Params, training: Training
) -> tuple[sympy.Expr | None, dict[str, Floats], list[sympy.Symbol]]:
    """A step size that depends on the step, its numbers as run-time values, and its own parameters."""
    if callable(dt) and not isinstance(dt, sympy.Expr):
        try:
            dt = exact(dt(STEP))
        except (TypeError, AttributeError):
            raise ValueError(
                "The schedule is called once, on a SymPy symbol; use SymPy's functions and Piecewise in it."
            ) from None
    elif not (isinstance(dt, sympy.Expr) and dt.free_symbols):
        return None, {}, []
    known = {*map(name_of, params or ()), *map(name_of, training.parameters)}
    counters = [x for x in dt.free_symbols if x == STEP or (name_of(x) in _STEP_NAMES and name_of(x) not in known)]
    formula = stabilise(exact(dt).xreplace(dict.fromkeys(counters, STEP)))
    # So that other numbers do not recompile.
    numbers = list(sympy.ordered(formula.atoms(sympy.Rational) - {p.exp for p in formula.atoms(sympy.Pow)} - {0, 1}))
    slots = {number: sympy.Symbol(f"schedule {index}", real=True) for index, number in enumerate(numbers)}
    constants = {slot.name: np.asarray(float(number)) for number, slot in slots.items()}
    return formula.xreplace(slots), constants, list(formula.free_symbols - {STEP})

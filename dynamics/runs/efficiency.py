"""Work against precision: what each method pays, in gradients, for its accuracy on the flow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.results import Result, table
from dynamics.runs.flow import flow_ends
from dynamics.runs.many import sweep
from dynamics.training import Training
from integrators.contract import Method, label
from integrators.runge_kutta.adaptive import Adaptive
from symbolic import Loss
from symbolic.formulas.numbers import Floats
from symbolic.loss import Params, weight_array

_STEPS = 2 ** np.arange(2, 15)
_TOLERANCES = 10.0 ** -np.arange(2, 12)
_RESOLVED = 1e-11  # errors below this are those of the true flow itself


class Effort(NamedTuple):
    method: str
    evaluations: Floats
    errors: Floats

    @property
    def slope(self) -> float | None:
        """The error falls as the work to this power, over the last three points."""
        if len(self.errors) < 3:
            return None
        return float(-np.polyfit(np.log(self.evaluations[-3:]), np.log(self.errors[-3:]), 1)[0])


@dataclass(frozen=True, repr=False, eq=False)
class WorkPrecision(Result):
    """Each method's error against the gradients that it took."""

    efforts: tuple[Effort, ...]
    time: float

    def __str__(self) -> str:
        rows = [
            (e.method, f"{e.errors[-1]:.1e}", f"{e.evaluations[-1]:,.0f}", f"{e.slope:.2f}" if e.slope else "–")
            for e in self.efforts
            if len(e.errors)
        ]
        return table(("method", "least error", "gradients", "slope"), rows)


def work_precision(
    loss: Loss, methods: Sequence[Method], start: Any, *, time: float, params: Params = None
) -> WorkPrecision:
    """The error at `time` as the step is halved, or as an adaptive method's tolerance is tightened."""
    loss = loss.subs(params or {})
    w = weight_array(start, loss.size, "the start").reshape(1, loss.size)
    [true] = flow_ends(loss, w, time)
    if np.isnan(true).any():
        raise ValueError("The true flow cannot be followed that far from this start; take a shorter time.")
    efforts = []
    for method in methods:
        if isinstance(method, Adaptive):
            rtol = sympy.Symbol("tolerance of the method", positive=True)
            runs = sweep(Training(loss, replace(method, rtol=rtol)), w, time=time, params={rtol: _TOLERANCES})
        else:
            runs = sweep(Training(loss, method), w, time / _STEPS, time=time)
        errors = abs(runs.weights - true).max(axis=1)
        kept = (
            (runs.time == time) & (errors > _RESOLVED * max(1, abs(true).max())) & (errors < 10 * (1 + abs(true).max()))
        )
        efforts.append(Effort(label(method), runs.evaluations[kept].astype(float), errors[kept]))
    return WorkPrecision(tuple(efforts), time)

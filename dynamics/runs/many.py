"""Many runs at once."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from dynamics.results import Result
from dynamics.runs.outcomes import OUTCOMES, REASONS, Outcome
from dynamics.runs.placement import Placement, fill
from dynamics.runs.plans import make_plan
from dynamics.runs.runner import Flight
from dynamics.training import Training
from symbolic.formulas.numbers import Floats, floats
from symbolic.loss import Params


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Result):
    """Arrays in the sweep's shape. A run that diverged or failed holds its last good weights."""

    weights: Floats
    loss: Floats
    steps: NDArray[np.int64]
    time: Floats
    evaluations: NDArray[np.int64]  # gradients and Hessian-vector products
    outcome: NDArray[np.object_]
    reason: NDArray[np.object_]
    dt: Floats

    @property
    def counts(self) -> dict[Outcome, int]:
        """The runs of each outcome, the commonest first."""
        return dict(Counter(self.outcome.ravel().tolist()).most_common())

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts.items())
        return f"{self.loss.size:,} runs in shape {self.loss.shape}: {counts or 'none'}"


def sweep(
    training: Training,
    starts: Any,
    dt: Any = None,
    *,
    steps: int | None = None,
    time: float | None = None,
    tol: float | None = None,
    target_loss: float | None = None,
    seed: int = 0,
    params: Params = None,
    **placement: Unpack[Placement],
) -> Sweep:
    """Run from each of `starts`, of shape `(..., n)`. `dt` and each parameter broadcast against `(...)`.

    A run stops once its loss is down to `target_loss`. The other arguments are those of `simulate`.
    `threads`, `device`, `executor` and `checkpoint` say where the runs are done.
    """
    plan = make_plan(training, starts, dt, steps, time, tol, seed, params)
    if target_loss is not None:
        plan = replace(plan, target_loss=float(floats(target_loss, "target_loss")))
    count, size = math.prod(plan.shape), training.loss.size
    weights, (losses, times) = np.empty((count, size)), np.empty((2, count))
    (taken, evaluations), codes = np.empty((2, count), dtype=np.int64), np.empty(count, dtype=np.uint8)
    fill((weights, losses, codes, taken, times, evaluations), _sweep, training, plan, **placement)
    columns = (losses, taken, times, evaluations, OUTCOMES[codes], REASONS[codes], plan.dt)
    shaped: list[Any] = [column.reshape(plan.shape) for column in columns]
    return Sweep(weights.reshape(*plan.shape, size), *shaped)


def _sweep(flight: Flight) -> tuple[Any, ...]:
    final, done = flight.land(), flight.end.progress
    return done.w, final.loss, flight.endings(final), done.steps, done.time, done.evaluations

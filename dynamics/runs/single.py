"""One run, with its path."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynamics.results import Result, show
from dynamics.runs.outcomes import OUTCOMES, REASONS, Outcome
from dynamics.runs.plans import make_plan, require_memory
from dynamics.runs.programs import compiles, values_at
from dynamics.runs.runner import Flight, Runner
from dynamics.training import Training
from integrators.contract import label
from symbolic.formulas.numbers import Floats, whole
from symbolic.loss import Params
from symbolic.readings.trees import map_tree

_LARGE_RECORDS = 100
_NAMED_WEIGHTS = 100
_RECORDED_VALUES = 60_000_000  # past this, the default path is thinned


@dataclass(frozen=True, repr=False, eq=False)
class Run(Result):
    """`times`, `path` and `losses` begin at the start and end at the last good step."""

    times: Floats
    path: Floats
    losses: Floats
    steps: int
    evaluations: int  # gradients and Hessian-vector products
    outcome: Outcome
    reason: str
    method: str
    state: Any  # the method's, at the end
    names: tuple[str, ...]
    record_every: int = 1

    @property
    def step_numbers(self) -> Any:
        """The step at which each of the `times` was recorded."""
        return np.minimum(self.record_every * np.arange(len(self.times)), self.steps)

    @property
    def weights(self) -> Floats:
        """At the end."""
        return self.path[-1]  # type: ignore[no-any-return]

    @property
    def loss(self) -> float:
        """At the end."""
        return float(self.losses[-1])

    def __str__(self) -> str:
        return (
            f"{self.method}: {self.outcome} after {self.steps:,} steps, at t = {show(self.times[-1])}: {self.reason}\n"
            f"  loss     {show(self.losses[0])} → {show(self.loss)}\n"
            f"  weights  {show(self.weights)}"
        )


def simulate(
    training: Training,
    start: Any,
    dt: Any = None,
    *,
    steps: int | None = None,
    time: float | None = None,
    record_every: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    params: Params = None,
) -> Run:
    """Train from `start` for `steps` steps, or up to `time` (the last step is shortened to end there).

    With `tol`, the run stops once its gradient and its estimated distance to a fixed point are both below
    `tol`. Every step is recorded unless the path would pass half a gigabyte or the network is large;
    `record_every` sets that.
    `seed` draws the batches.
    """
    plan = make_plan(training, start, dt, steps, time, tol, seed, params)
    if plan.shape:
        raise ValueError("simulate takes one start, one dt and one value of each parameter; for arrays, use sweep.")
    values = plan.steps * (training.loss.size + 2)
    if record_every is None and not compiles(training.loss):  # each recorded loss costs a forward pass
        record_every = max(1, plan.steps // _LARGE_RECORDS)
    every = (
        max(1, math.ceil(values / _RECORDED_VALUES)) if record_every is None else whole(record_every, "record_every")
    )
    require_memory(values / every, "raise record_every")
    ended: list[tuple[Flight, Any]] = []
    Runner(training, plan, every, lone=True).fly_all(
        lambda flight, _: ended.append((flight, flight.endings(flight.land()))), 1
    )
    [(flight, [code])] = ended
    progress = flight.end.progress
    taken = int(progress.steps[0])
    last = [np.append(progress.time, progress.w)] if taken % every else []
    record = np.vstack([np.append(0, plan.starts), *flight.logs, *last])
    times, path = record[:, 0], record[:, 1:]
    losses = values_at(training.loss, path, plan.params)
    names = tuple(map(str, training.loss.weights)) if training.loss.size <= _NAMED_WEIGHTS else ()
    return Run(
        times,
        path,
        losses,
        taken,
        int(progress.evaluations[0]),
        OUTCOMES[code],
        REASONS[code],
        label(training.method),
        map_tree(lambda leaf: leaf[0], progress.memory),
        names,
        every,
    )

"""Takes a chunk of runs from their starts to their outcomes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dynamics.runs.convergence import TOLERANCE, Assessment, assess
from dynamics.runs.outcomes import endings
from dynamics.runs.plans import Plan
from dynamics.runs.programs import blank, kept, program, side_by_side
from dynamics.runs.stepping import End, Mode, Orders, Progress, Stop, beginning, stepping
from dynamics.runs.workers import Report
from dynamics.training import Training, identity
from symbolic.formulas.numbers import Floats
from symbolic.kernels.programs import flatten, result_shape, unflatten
from symbolic.readings.arrays import ArrayOps
from symbolic.readings.randomness import uniform

_FRONT = 3  # the columns of `End` before its progress


class Finished(NamedTuple):
    progress: Progress
    losses: Floats
    endings: Any
    log: Floats  # of a recorded run: time and weights


class Runner:
    """Holds a plan's programs. It is called on ranges of the plan's runs, from any thread."""

    def __init__(self, training: Training, plan: Plan, record_every: int = 0, lone: bool = False) -> None:
        self.loss, self.plan, self.record_every = training.loss, plan, record_every
        self.seeded = training.batches is not None
        mode = Mode(
            plan.time < math.inf,
            plan.tol is not None,
            plan.target_loss is not None,
            record_every > 0,
            plan.schedule,
        )
        key = (identity(training.method), training.batches, tuple(plan.params), mode)
        self.lone = lone
        start = (np.zeros(self.loss.size), Orders._make([0.0] * 7 + [blank(plan.params)]))
        memory = kept(self.loss, ("state", key), lambda: result_shape(beginning(training, mode), start)[0])
        self.shape = End(0.0, 0.0, 0.0, Progress(0.0, 0.0, 0.0, 0.0, start[0], memory))
        self.begin = None
        if flatten(memory).size:
            self.begin = program(self.loss, ("begin", key), lambda: (beginning(training, mode), start), lone)
        self.advance = program(
            self.loss,
            ("step", key),
            lambda: (stepping(training, mode), (self.shape.progress, start[1])),
            lone,
        )

    def _orders(self, count: int, dt: Any, keys: Any, params: Mapping[str, Any]) -> Floats:
        plan = self.plan
        limits = (plan.tol or 0.0, plan.target_loss or 0.0, dt, plan.steps, plan.time)
        return side_by_side(count, *limits, keys, self.record_every, *params.values())

    def first_point(self, w: Floats, dt: float) -> Floats:
        """Weights followed by the method's first state: a point of the space that the map acts on."""
        orders = self._orders(1, dt, 0.0, self.plan.params)
        return np.append(w, self.begin(np.hstack([w[None], orders])).results[0, :-1] if self.begin else [])

    def images(self, points: Floats, dt: float, steps: int, first: int = 0) -> Floats:
        """The points after `steps` steps, counted from step `first`; NaN for a run that broke down."""
        orders = self._orders(len(points), dt, 0.0, self.plan.params)
        orders[:, Orders._fields.index("steps")] = first + steps
        ends = self.advance(side_by_side(len(points), first, 0, 0, 0, points, orders)).results
        return np.where(ends[:, :1] == Stop.FINISHED, ends[:, -points.shape[1] :], np.nan)

    def __call__(self, runs: range, report: Report) -> Finished:
        plan, count = self.plan, len(runs)
        chosen = np.unravel_index(np.arange(runs.start, runs.stop), plan.shape) if plan.shape else np.newaxis
        starts, params = plan.starts[chosen], {name: value[chosen] for name, value in plan.params.items()}
        keys = 0.0
        if self.seeded:
            keys = uniform(ArrayOps(), np.random.default_rng(plan.seed).random(), np.arange(runs.start, runs.stop))
        orders = self._orders(count, plan.dt[chosen], keys, params)
        begun = self.begin(np.hstack([starts, orders])).results if self.begin else np.zeros((count, 1))
        ends = side_by_side(count, Stop.FINISHED, math.inf, 0, 0, 0, begun[:, -1], 0, starts, begun[:, :-1])
        end: End = unflatten(self.shape, ends)
        tol, final, logs = plan.tol or TOLERANCE, np.empty((3, count)), []

        def judge(weights: Floats, rows: Any) -> Assessment:
            return assess(
                self.loss,
                weights[rows],
                {name: value[rows] for name, value in params.items()},
                tol,
                self.lone,
            )

        def pulse(finished: int, states: Floats) -> None:
            parts = states[:, 1] / plan.time if plan.time < math.inf else states[:, 0] / plan.steps
            report((count - len(going) + finished + float(parts.sum())) / count)

        going = np.arange(count)
        rows: Any = slice(None)
        while going.size:
            if plan.steps:
                ends[rows], log = self.advance(np.hstack([ends[rows, _FRONT:], orders[rows]]), pulse)
                logs.append(log)
            final[:, rows] = now = judge(end.progress.w, rows)
            # A small gradient that has not arrived, as on a plateau, must shrink before it is judged again.
            orders[rows, 0] = np.fmin(orders[rows, 0], now.slope) / 2
            rows = going = going[(end.stop[rows] == Stop.PAUSED) & ~(now.distance <= tol)]
            report((count - len(going)) / count)
        codes = endings(
            starts, end, Assessment(*final), tol, self.loss.is_partial, lambda rows: judge(starts, rows).loss
        )
        return Finished(
            end.progress,
            final[0],
            codes,
            np.concatenate([log for log in logs if log.size] or [np.empty((0, 1 + self.loss.size))]),
        )

"""Sharpness along a run, against the method's own threshold: the edge of stability."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dynamics.curvature.following import Follower, Overtaken
from dynamics.curvature.lanczos import CHEAP
from dynamics.curvature.spectrum import one_point
from dynamics.curvature.threshold import Gauge
from dynamics.results import Result, Settings, paragraph, show
from dynamics.runs.outcomes import OUTCOMES, REASONS, Outcome
from dynamics.runs.plans import make_plan
from dynamics.runs.runner import Flight, Runner
from dynamics.training import Training
from integrators.contract import label
from symbolic.formulas.names import values_for
from symbolic.formulas.numbers import Floats, whole
from symbolic.loss import Params
from symbolic.readings.trees import map_tree

EDGE = 0.98  # of the threshold
_STAYS = 0.75  # of the threshold, as the median from the edge on
_MEASUREMENTS = 100


@dataclass(frozen=True, repr=False, eq=False)
class Track(Result):
    """One entry a measurement. `threshold` is the local one: the sharpness at which the step turns unstable."""

    steps: Any
    losses: Floats
    sharpness: Floats
    residuals: Floats
    threshold: Floats  # infinite if the method has none
    max_dt: Floats  # the step size for which the sharpness would be at the threshold
    preconditioned: bool
    outcome: Outcome
    reason: str
    weights: Floats
    products: int  # Hessian-vector products, in all
    settings: Settings

    @property
    def edge(self) -> int | None:
        """The first measured step at which the sharpness is within 2% of the threshold, or past it."""
        reached = np.flatnonzero(self.sharpness >= EDGE * self.threshold)
        return int(self.steps[reached[0]]) if reached.size else None

    @property
    def allowance(self) -> str:
        method, (first, last) = self.settings["method"], self.max_dt[[0, -1]]
        if not np.isfinite(self.max_dt).any():
            return f"{method} has no local threshold along this run."
        start = f"The local threshold of {method} is Δt = {show(first, 4)} at the start"
        return f"{start}{f', and {show(last, 4)} at step {self.steps[-1]:,}' * (len(self.steps) > 1)}."

    @property
    def headline(self) -> str:
        name = f"{'preconditioned ' * self.preconditioned}sharpness"
        method, first, last = self.settings["method"], show(self.sharpness[0], 4), show(self.sharpness[-1], 4)
        if self.edge is None:
            below = f", below {show(self.threshold[-1], 4)}, where this Δt would turn unstable"
            return f"Under {method} the {name} goes from {first} to {last}{below * math.isfinite(self.threshold[-1])}."
        index = int(np.searchsorted(self.steps, self.edge))
        measured, limit = show(self.sharpness[index], 4), show(self.threshold[index], 4)
        met = f"the {name} is {measured} and its threshold at this Δt is {limit}"
        if self.outcome is Outcome.DIVERGED:
            return f"{method} blows up: at step {self.edge:,} {met}."
        ratio = np.median((self.sharpness / self.threshold)[index:])
        if ratio < _STAYS:
            return (
                f"{method} does not stay at the edge of stability: at step {self.edge:,} {met}, but it ends at {last}."
            )
        arrival = f"reaches the edge of stability at step {self.edge:,}" if self.edge else "starts at or past the edge"
        return f"{method} {arrival}, where {met}. From then on their median ratio is {ratio:.2f}."

    def __str__(self) -> str:
        batches = " The threshold is that of the full batch." * bool(self.settings["batches"])
        losses = f"The loss goes from {show(self.losses[0], 4)} to {show(self.losses[-1], 4)}"
        ending = f"; outcome: {self.outcome}" * (self.outcome is not Outcome.UNDECIDED)
        return paragraph(f"{self.headline} {losses} in {self.steps[-1]:,} steps{ending}.{batches}")


def track(
    training: Training,
    start: Any,
    dt: Any,
    *,
    steps: int,
    every: int | None = None,
    tol: float = 1e-3,
    seed: int = 0,
    params: Params = None,
) -> Track:
    """Train, and measure the sharpness `every` so many steps (by default about 100 times), each from the last."""
    if getattr(training.method, "adaptive", False):
        raise ValueError(f"{label(training.method)} keeps its own step below the threshold; track a fixed-step method.")
    plan = make_plan(training, one_point(training.loss, start), dt, whole(steps, "steps"), None, None, seed, params)
    if plan.shape:
        raise ValueError("track follows one run; give one dt and one value of each parameter.")
    # At the edge the weights alternate, so an even spacing gives each measurement a good start.
    every = (
        (2 * math.ceil(plan.steps / _MEASUREMENTS / 2) if plan.steps > _MEASUREMENTS else 1)
        if every is None
        else whole(every, "every")
    )
    names = values_for(plan.params, training.parameters)
    gauge, records, ended = Gauge(training, names), [], []
    stops, weights = (*range(0, plan.steps, every), plan.steps), training.loss.size

    def work(warm: bool, flight: Flight, _: slice) -> None:
        follow, progress = Follower(weights, len(stops), tol, warm), flight.end.progress
        for step in stops:
            flight.advance(step)
            if not flight.healthy[0] or not abs(loss := flight.losses()[0]) < 1e100:
                break
            state = map_tree(lambda leaf: leaf[0].copy(), progress.memory) if step else None
            follow.measure(partial(gauge.operator, progress.w[0].copy(), state))
            records.append((step, loss, flight.step_size()))
        ended.append((flight.endings(flight.land())[0], progress.w[0], follow))

    runner = Runner(training, plan, lone=True)
    try:
        runner.fly_all(partial(work, weights > CHEAP), 1)
    except Overtaken:
        records.clear()
        runner.fly_all(partial(work, False), 1)
    if not records:
        raise ValueError("The loss is not finite at the start; take other weights.")
    [(code, w, follow)], (at, losses, sizes) = ended, np.transpose(records)
    thresholds, limits = np.transpose(list(map(partial(_limits, gauge), follow.values, sizes)))
    settings = training.settings(dt=float(plan.dt) if plan.schedule is None else str(dt), steps=plan.steps, seed=seed)
    return Track(
        at.astype(int),
        losses,
        np.array(follow.values),
        np.array(follow.residuals),
        thresholds,
        limits,
        gauge.preconditioned,
        OUTCOMES[code],
        REASONS[code],
        w,
        follow.products,
        settings,
    )


def _limits(gauge: Gauge, sharpness: float, dt: float) -> tuple[float, float]:
    """The sharpness at which this step turns unstable, and the step at which this sharpness does."""
    positive = sharpness if sharpness > 0 else 1.0
    limit = gauge.max_dt(positive)
    if limit is None:
        return math.inf, math.inf
    return positive * limit / dt if dt else math.inf, limit if sharpness > 0 else math.inf

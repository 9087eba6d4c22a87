"""Lyapunov exponents: the mean growth, per step, of small differences between runs."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from dynamics.algebra.budget import Undecided
from dynamics.bounds.modes import mode_of
from dynamics.orbits.riders import Carried, WithTangents, first_vectors, require_map
from dynamics.results import Result, Settings, show
from dynamics.runs.outcomes import OUTCOMES, Outcome
from dynamics.runs.placement import Placement, fill
from dynamics.runs.plans import make_plan, require_memory
from dynamics.runs.runner import Flight
from dynamics.training import Training
from symbolic.formulas.numbers import Floats, whole
from symbolic.loss import Params

BLOCKS = 8
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True, repr=False, eq=False)
class Lyapunov(Result):
    """Arrays of shape `(..., count)`, largest exponent first. A run that diverged or failed has none: NaN."""

    exponents: Floats
    error: Floats  # the standard error over eight stretches of the run
    settled: Any  # those stretches agree
    outcome: Any
    dt: Floats
    settings: Settings

    def __str__(self) -> str:
        if self.exponents.ndim > 1:
            top, settled = self.exponents[..., 0], self.settled[..., 0]
            return (
                f"Lyapunov exponents of {top.size:,} runs: "
                f"{np.sum(settled & (top > _NEGLIGIBLE)):,} settled above zero, "
                f"{np.sum(~settled & ~np.isnan(top)):,} have not settled, and {np.isnan(top).sum():,} runs have none"
            )
        if np.isnan(self.exponents).all():
            return f"The run {self.outcome[()]}, so it has no Lyapunov exponent."
        rows = zip(self.exponents, self.error, self.settled, strict=True)
        return "\n".join(f"{show(x)} ± {error:.1g} per step{'' if ok else ' (not settled)'}" for x, error, ok in rows)


class Estimate(NamedTuple):
    exponents: Floats
    error: Floats
    settled: Any


class Meter:
    """Reads the growth of a flight's tangent vectors between legs."""

    def __init__(self, flight: Flight, carried: Carried) -> None:
        self.flight, self.carried = flight, carried
        self.readings: list[tuple[int, Floats]] = []

    def start(self, step: int) -> None:
        vectors = self.carried.vectors
        # A step whose Jacobian is singular wipes a vector out; before the measuring that says nothing.
        vectors[~(abs(vectors).max(axis=2) > 0).all(axis=1)] = first_vectors(vectors.shape[2], vectors.shape[1])
        self.read(step)

    def read(self, step: int) -> None:
        with np.errstate(all="ignore"):
            squares = np.einsum("ijk,ijk->ij", self.carried.vectors, self.carried.vectors)
            self.readings.append((step, self.carried.doublings * math.log(2) + np.log(squares) / 2))

    def estimate(self) -> Estimate:
        steps, logs = (np.array(column) for column in zip(*self.readings, strict=True))
        with np.errstate(all="ignore"):
            rates = np.diff(logs, axis=0) / np.diff(steps)[:, None, None]
            exponents = (logs[-1] - logs[0]) / (steps[-1] - steps[0])
            error = np.where(np.isneginf(exponents), 0, rates.std(axis=0, ddof=1) / math.sqrt(len(rates)))
            # A transient that ends turns the sign, however little it moves the mean.
            one_sign = ~((rates.max(axis=0) > _NEGLIGIBLE) & (rates.min(axis=0) < -_NEGLIGIBLE))
            return Estimate(exponents, error, (error <= 0.05 * abs(exponents) + _NEGLIGIBLE) & one_sign)


def _has_linearisation(training: Training) -> bool:
    with suppress(Undecided):
        return bool(mode_of(training.method, 1, {}))
    return False


def block_ends(first: int, last: int) -> list[int]:
    return [first + (last - first) * block // BLOCKS for block in range(1, BLOCKS + 1)]


def lyapunov(
    training: Training,
    starts: Any,
    dt: Any,
    *,
    steps: int,
    transient: int | None = None,
    count: int = 1,
    seed: int = 0,
    params: Params = None,
    **placement: Unpack[Placement],
) -> Lyapunov:
    """The `count` largest exponents over `steps` steps, after a `transient` (by default a quarter as many).

    The method's state counts among the directions. Starts, `dt` and parameters broadcast as in `sweep`.
    """
    require_map(training, dt)
    steps, count = whole(steps, "steps", least=BLOCKS), whole(count, "count")
    transient = steps // 4 if transient is None else whole(transient, "transient", least=0)
    plan = make_plan(training, starts, dt, transient + steps, None, None, seed, params)
    total = math.prod(plan.shape)
    require_memory(3 * total * count, "ask for fewer runs or exponents")
    found, codes = np.empty((3, total, count)), np.empty(total, dtype=np.uint8)
    carrying = replace(training, method=WithTangents(training.method, count))
    fill((*found, codes), partial(_lyapunov, transient), carrying, plan, **placement)
    outcomes = OUTCOMES[codes]
    found[:, np.isin(codes, np.flatnonzero((OUTCOMES == Outcome.DIVERGED) | (OUTCOMES == Outcome.FAILED)))] = np.nan
    if getattr(training.method, "natural_dt", None) and not _has_linearisation(training):
        found[2, outcomes == Outcome.CONVERGED] = 0  # at rest, a line search only shows its rounding
    found = np.take_along_axis(found, np.argsort(-found[:1], axis=2, kind="stable"), axis=2).reshape(
        3, *plan.shape, count
    )
    settings = training.settings(steps=steps, transient=transient, seed=seed)
    return Lyapunov(found[0], found[1], found[2] == 1, outcomes.reshape(plan.shape), plan.dt, settings)


def _lyapunov(transient: int, flight: Flight) -> tuple[Any, ...]:
    meter = Meter(flight, flight.end.progress.memory)
    flight.advance(transient)
    meter.start(transient)
    for end in block_ends(transient, flight.runner.plan.steps):
        flight.advance(end)
        meter.read(end)
    return *meter.estimate(), flight.endings(flight.land())

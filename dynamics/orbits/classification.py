"""What each run does in the long run."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from dynamics.equilibria.local.numerical import numerical_point
from dynamics.equilibria.points import Kind
from dynamics.orbits.exponents import BLOCKS, Meter, block_ends
from dynamics.orbits.riders import Watch, WithReturns, WithTangents, require_map
from dynamics.results import Result, Settings, show
from dynamics.runs.outcomes import OUTCOMES, Outcome
from dynamics.runs.placement import Placement, fill
from dynamics.runs.plans import Plan, make_plan, require_memory
from dynamics.runs.programs import eigenvalues_at
from dynamics.runs.runner import Flight, Runner
from dynamics.training import Training
from symbolic import Loss
from symbolic.formulas.names import name_of
from symbolic.formulas.numbers import Floats, whole
from symbolic.loss import Params

_SMALLEST_CYCLE = 1e-7  # relative; a smaller one cannot be told from rounding
_CHAOS = 2e-3  # the least exponent that counts
_MAX_KIND_WEIGHTS = 100
_MAX_PROBED_SETS = 32
_OUTCOMES, _KINDS = np.array([*Outcome], dtype=object), np.array([None, *Kind], dtype=object)


@dataclass(frozen=True, repr=False, eq=False)
class Classification(Result):
    """Arrays in the sweep's shape."""

    outcome: Any
    period: Any  # 1 at rest, more on a cycle, else 0
    kind: Any  # of the point that a run converged to, else None
    exponent: Floats  # the top Lyapunov exponent of a run that did not settle early, else NaN
    weights: Floats
    loss: Floats
    low: Floats  # each weight's range over the last quarter of the run
    high: Floats
    dt: Floats
    settings: Settings
    names: tuple[str, ...] = ()  # of the weights, unless they are many

    @property
    def counts(self) -> dict[Outcome, int]:
        return dict(Counter(self.outcome.ravel().tolist()).most_common())

    @property
    def labels(self) -> Any:
        """Such as "converged to a minimum" and "period 2"."""

        def words(outcome: Outcome, period: int, kind: Kind | None) -> str:
            ending = f" to a {kind}{' point' * (kind is Kind.DEGENERATE)}" if kind else ""
            return f"period {period}" if outcome is Outcome.PERIODIC else outcome + ending

        return np.asarray(np.frompyfunc(words, 3, 1)(self.outcome, self.period, self.kind))

    def __str__(self) -> str:
        if not self.outcome.shape:
            return f"{self.labels[()]}, at weights {show(self.weights)} and loss {show(float(self.loss))}"
        counts = Counter(self.labels.ravel().tolist()).most_common()
        return f"{self.outcome.size:,} runs: " + ", ".join(f"{count:,} {words}" for words, count in counts)


def classify(
    training: Training,
    starts: Any,
    dt: Any,
    *,
    steps: int,
    seed: int = 0,
    params: Params = None,
    **placement: Unpack[Placement],
) -> Classification:
    """As `sweep`, with `periodic`, `chaotic` and `escaping` among the outcomes.

    The first half of the steps is a transient. Chaos needs a positive exponent in every stretch of the second
    half, and a period, of up to a quarter of the steps, needs a return to within 1e-9 of the orbit's extent.
    """
    require_map(training, dt)
    plan = make_plan(training, starts, dt, whole(steps, "steps", least=2 * BLOCKS), None, None, seed, params)
    total, size = math.prod(plan.shape), training.loss.size
    require_memory(total * (3 * size + 6), "classify fewer runs at a time")
    outcomes, kinds = np.empty((2, total), dtype=np.uint8)
    periods, (exponents, losses), ranges = (
        np.zeros(total, dtype=np.int64),
        np.empty((2, total)),
        np.empty((3, total, size)),
    )
    fill((outcomes, periods, kinds, exponents, losses, *ranges), _classify, training, plan, **placement)
    named = (_OUTCOMES[outcomes], periods, _KINDS[kinds], exponents, losses)
    columns: list[Any] = [column.reshape(plan.shape) for column in named]
    weights, low, high = ranges.reshape(3, *plan.shape, size)
    settings = training.settings(steps=plan.steps, seed=seed)
    names = tuple(map(str, training.loss.weights)) if size <= _MAX_KIND_WEIGHTS else ()
    return Classification(
        columns[0], columns[1], columns[2], columns[3], weights, columns[4], low, high, plan.dt, settings, names
    )


def _classify(plain: Flight) -> tuple[Any, ...]:
    training, plan = plain.runner.training, plain.runner.plan
    watched = Runner(
        replace(training, method=WithReturns(WithTangents(training.method, 1))), plan, lone=plain.runner.lone
    )
    path, falling = [], []
    for part in (16, 8, 4, 2):
        plain.advance(plan.steps // part)
        path.append(plain.end.progress.w.copy())
        falling.append(plain.losses())
    going = OUTCOMES[plain.endings(plain.assess(path[-1]))] != Outcome.CONVERGED
    flight = Flight(watched, plain.starts, plain.dt, plain.params, plain.keys, plain.report)
    flight.table[:, : plain.table.shape[1]] = plain.table
    watch, estimate = _watch(flight, plan, going)
    final = flight.land(going)
    w, outcome = flight.end.progress.w, OUTCOMES[flight.endings(final)]
    open_ = outcome == Outcome.UNDECIDED
    top, error, settled = (column[:, 0] for column in estimate)
    wide = (watch.high - watch.low).max(axis=1) > _SMALLEST_CYCLE * np.maximum(abs(w).max(axis=1), 1)
    cycles = open_ & (watch.closed > 1) & (watch.near == watch.closed) & wide
    outcome[open_ & _escapes(np.array([*path, w]), np.array([*falling, final.loss]))] = Outcome.ESCAPING
    # Differences also grow while a run leaves a saddle, but then the run itself hardly comes back.
    wanders = _came_back(watch, path[-1]) & wide
    outcome[open_ & wanders & settled & (top > np.maximum(3 * error, _CHAOS))] = Outcome.CHAOTIC
    outcome[cycles] = Outcome.PERIODIC
    rests = (outcome == Outcome.CONVERGED) | (outcome == Outcome.SPURIOUS)
    kinds = _kinds(training.loss, flight, outcome == Outcome.CONVERGED, final.loss)
    return (
        _codes(outcome, _OUTCOMES),
        np.where(cycles, watch.closed, rests),
        _codes(kinds, _KINDS),
        np.where(going & (open_ | rests), top, np.nan),
        final.loss,
        w,
        *(np.where(going[:, None] & ~rests[:, None], end, w) for end in (watch.low, watch.high)),
    )


def _codes(words: Any, vocabulary: Any) -> Any:
    return (words[:, None] == vocabulary).argmax(axis=1).astype(np.uint8)


def _watch(flight: Flight, plan: Plan, going: Any) -> tuple[Watch, Any]:
    """The second half of the run, with the anchor dropped halfway through it."""
    watch = flight.end.progress.memory
    meter, half = Meter(flight, watch.inner), plan.steps // 2
    aligned = half + min(half // 9, 100) * (half >= 9 * BLOCKS)
    flight.advance(aligned, going)
    meter.start(aligned)
    for block, end in enumerate(block_ends(aligned, plan.steps)):
        if block == BLOCKS // 2:
            watch.age[:] = 0
        flight.advance(end, going)
        meter.read(end)
    return watch, meter.estimate()


def _came_back(watch: Watch, earlier: Floats) -> Any:
    """Whether the last quarter of the run covers the place where it was at half time."""
    margin = 0.2 * (watch.high - watch.low).max(axis=1, keepdims=True)
    return ((watch.low - margin <= earlier) & (earlier <= watch.high + margin)).all(axis=1)


def _escapes(path: Floats, losses: Floats) -> Any:
    """From the weights and losses at steps a factor of two apart: they move on steadily, and the loss settles.

    An approach to a minimum passes through that pattern, but does not keep to it.
    """
    with np.errstate(all="ignore"):
        moves, falls = np.linalg.norm(np.diff(path, axis=0), axis=2), -np.diff(losses, axis=0)
        ratios = moves[1:] / moves[:-1]
        steady = (ratios.min(axis=0) > 0.88) & (ratios.max(axis=0) < np.minimum(1.15 * ratios.min(axis=0), 1.6))
        outward = (np.diff(np.linalg.norm(path, axis=2), axis=0) > 0).all(axis=0)
        return steady & outward & (moves[-1] > 1e-3) & ((falls[1:] > 0) & (falls[1:] < 0.95 * falls[:-1])).all(axis=0)


def _kinds(loss: Loss, flight: Flight, converged: Any, values: Floats) -> Any:
    kinds = np.full(len(converged), None, dtype=object)
    if loss.size > _MAX_KIND_WEIGHTS or not converged.any():
        return kinds
    rows = np.flatnonzero(converged)
    w, params = flight.end.progress.w[rows], {name: value[rows] for name, value in flight.params.items()}
    spectra = eigenvalues_at(loss, w, params)
    margin = 1e-5 * abs(spectra).max(axis=1)  # a run is only within 1e-6 of its point
    rises, falls = spectra[:, -1] > margin, spectra[:, 0] < -margin
    flat = (~(abs(spectra) > margin[:, None])).sum(axis=1)
    kinds[rows] = np.array([Kind.DEGENERATE, Kind.MINIMUM, Kind.MAXIMUM, Kind.SADDLE], dtype=object)[rises + 2 * falls]
    # With flat directions the Hessian does not decide, so one point of each sort is probed.
    doubtful = np.flatnonzero((flat > 0) & ~(rises & falls))
    marks = np.column_stack([np.round(values[rows], 8), flat, rises + 2 * falls])[doubtful]
    _, firsts, groups = np.unique(marks, axis=0, return_index=True, return_inverse=True)
    probed = np.full(len(firsts), Kind.DEGENERATE, dtype=object)
    for group, first in enumerate(doubtful[firsts[:_MAX_PROBED_SETS]]):
        there = loss.subs({x: params[name_of(x)][first] for x in loss.parameters})
        probed[group] = numerical_point(there, w[first]).kind
    kinds[rows[doubtful]] = probed[groups.ravel()]
    return kinds

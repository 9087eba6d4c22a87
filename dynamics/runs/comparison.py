"""Methods side by side on one loss."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from dynamics.batches import Batches
from dynamics.bounds.analysis import stability
from dynamics.curvature.spectrum import one_point
from dynamics.curvature.threshold import local_threshold
from dynamics.equilibria.local.describe import describe, is_large
from dynamics.equilibria.points import FixedPoint
from dynamics.results import Result, paragraph, show, table
from dynamics.runs.flow import flow_ends, flow_path
from dynamics.runs.many import sweep
from dynamics.runs.outcomes import Outcome
from dynamics.runs.programs import compiles
from dynamics.runs.single import Run, simulate
from dynamics.training import Training
from integrators import Method, Newton
from integrators.contract import label
from symbolic import Loss
from symbolic.formulas.names import by_name, values_for
from symbolic.formulas.numbers import Floats, floats
from symbolic.loss import Params, weight_array

SOLVED = 1e-6  # how far above the lowest loss a run may be
_MAX_SETTLED_WORK = 1e6  # starts times rows times weights squared, for the minimum that the bounds refer to
_DRAWN_POINTS = 2_000
_TELLING_SHARE = 0.01


@dataclass(frozen=True)
class Row:
    """One method. Over several starts the numbers are medians, and `outcome` is the commonest."""

    method: str
    dt: float | None
    max_dt: Any  # at the comparison's `point`; None where there is no bound to derive
    error: float | None  # the distance from the true flow at the end
    evaluations: int  # gradients and Hessian-vector products, over the whole time
    seconds: float  # for one run, without compiling
    outcome: Outcome
    loss: float
    solved: float  # the share of starts that came within `SOLVED` of the lowest loss
    steps_to_solve: int | None
    evaluations_to_solve: int | None
    run: Run  # from the first start


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result, Sequence[Row]):
    """One row a method."""

    rows: tuple[Row, ...]
    time: float
    starts: int
    lowest_loss: float
    point: FixedPoint | None  # the minimum that the flow reaches; of several, the one of median sharpness
    flow: Run  # the true flow from the first start

    def __getitem__(self, key: Any) -> Any:
        """By position, or by the method's name."""
        return {row.method: row for row in self.rows}[key] if isinstance(key, str) else self.rows[key]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shows_shares(self) -> bool:
        """Whether there are many starts, and some method solves enough of them for the share to tell."""
        return self.starts > 1 and max(row.solved for row in self.rows) >= _TELLING_SHARE

    @property
    def cells(self) -> tuple[list[str], list[list[str]]]:
        """The table's header and rows, as text."""

        def cell(value: Any, form: str) -> str:
            return "–" if value is None else format(float(value), form).replace("inf", "∞")

        columns: dict[str, Callable[[Row], str]] = {
            "method": lambda row: row.method,
            "Δt": lambda row: "own" if row.dt is None else show(row.dt),
            "bound": lambda row: cell(row.max_dt, ".6g"),
        }
        if self.shows_shares:
            columns["solved"] = lambda row: f"{row.solved:.0%}"
            columns["steps"] = lambda row: cell(row.steps_to_solve, ",.0f")
            columns["gradients"] = lambda row: cell(row.evaluations_to_solve, ",.0f")
        else:
            columns["gradients"] = lambda row: f"{row.evaluations:,}"
        if self.starts > 1 and not self.shows_shares:
            columns["loss"] = lambda row: cell(row.loss, ".4g")
        columns["error"] = lambda row: cell(row.error, ".1e")
        columns["time"] = lambda row: f"{row.seconds * 1e3:.2g} ms" if row.seconds < 0.0995 else f"{row.seconds:.2f} s"
        columns["outcome"] = lambda row: row.outcome.value
        return list(columns), [[column(row) for column in columns.values()] for row in self.rows]

    @property
    def caption(self) -> str:
        text = f"Runs up to t = {show(self.time)}; error is the distance from the true flow at that time."
        if any(row.error is None for row in self.rows):
            text += " A dash marks a method that was stopped sooner, or a flow that has no end."
        text += f" Medians over {self.starts:,} starts." * (self.starts > 1)
        if self.starts > 1 and not self.shows_shares:
            text += f" Hardly any came within {SOLVED:g} of the lowest loss, {show(self.lowest_loss)}."
        if self.shows_shares:
            text += (
                f" Solved means a loss within {SOLVED:g} of the lowest, "
                f"{show(self.lowest_loss)}; steps and gradients count up to there."
            )
        if self.point:
            text += (
                f" Bounds hold at the {'median ' * (self.starts > 1)}{self.point.title} downhill from the flow's end."
            )
        else:
            text += " Each bound is the local threshold at the end of the method's first run."
        return text

    def __str__(self) -> str:
        return f"{table(*self.cells)}\n{paragraph(self.caption)}"


def compare(
    loss: Loss,
    methods: Sequence[Method],
    start: Any,
    dt: Any = None,
    *,
    time: float | Sequence[float],
    batches: Batches | None = None,
    seed: int = 0,
    params: Params = None,
) -> Comparison:
    """Run each method from `start`, or from each row of it, up to `time`. `dt` and `time` may be one a method."""
    if not isinstance(methods, list | tuple) or not methods:
        raise ValueError("compare takes a list of methods; give at least one, as in [Euler(), RK4()].")
    sizes = list(dt) if isinstance(dt, list | tuple | np.ndarray) else [dt] * len(methods)
    if len(sizes) != len(methods):
        raise ValueError(f"There are {len(methods)} methods but {len(sizes)} step sizes; give one, or one a method.")
    known = [x for method in methods for x in Training(loss, method).parameters]
    values = by_name(params, dict.fromkeys(known), complete=True)
    loss = loss.subs(values_for(values, loss.parameters))
    start = one_point(loss, None) if start is None else start
    starts = weight_array(start, loss.size, "the start").reshape(-1, loss.size)
    if np.size(time) not in (1, len(methods)):
        raise ValueError(f"There are {len(methods)} methods but {np.size(time)} times; give one, or one a method.")
    spans = np.broadcast_to(floats(time, "time"), len(methods)).tolist()
    time = float(max(spans))
    true_ends = flow_ends(loss, starts, time)
    point, floor = _destination(loss, np.where(np.isnan(true_ends), starts, true_ends))
    jobs = []
    for method, size, span in zip(methods, sizes, spans, strict=True):
        training = Training(loss, method, batches)
        options: dict[str, Any] = {
            "dt": size,
            "time": span,
            "seed": seed,
            "params": values_for(values, training.parameters),
        }
        brief: dict[str, Any] = options | {"time": min(span, 1e-9)}
        sweep(training, starts, **brief)  # compiles
        began = perf_counter()
        jobs.append((training, options, sweep(training, starts, **options), perf_counter() - began))
    lowest = np.nanmin(
        [floor, *(runs.loss[runs.outcome != Outcome.DIVERGED].min(initial=np.inf) for *_, runs, _ in jobs)]
    )
    lowest, rows = 0.0 if abs(lowest) < 1e-20 else float(lowest), []
    for training, options, runs, seconds in jobs:
        stopped = sweep(training, starts, target_loss=lowest + SOLVED, **options) if np.isfinite(lowest) else runs
        solved = stopped.loss <= lowest + SOLVED
        finished = (runs.time == time) & (runs.outcome != Outcome.DIVERGED)
        errors = np.where(
            finished, np.linalg.norm(np.where(finished[:, None], runs.weights, 0) - true_ends, axis=1), np.inf
        )
        every = 1 + int(runs.steps[0]) // (50 * _DRAWN_POINTS) if compiles(loss) else None
        run = simulate(training, starts[0], record_every=every, **options)
        chooses = getattr(training.method, "adaptive", False) or not runs.dt.all()
        rows.append(
            Row(
                label(training.method),
                None if chooses else float(runs.dt[0]),
                _bound(training, point, run, options["params"]),
                _median(errors[~np.isnan(errors)], float) if options["time"] == time else None,
                _median(runs.evaluations, round),
                seconds / len(starts),
                Counter(runs.outcome).most_common(1)[0][0],
                float(np.median(runs.loss)),
                float(solved.mean()),
                _median(stopped.steps[solved], round),
                _median(stopped.evaluations[solved], round),
                run,
            )
        )
    return Comparison(tuple(rows), time, len(starts), lowest, point, flow_path(loss, starts[0], time))


def _median(values: Any, kind: Any) -> Any:
    return kind(np.median(values)) if len(values) else None


def _destination(loss: Loss, ends: Floats) -> tuple[FixedPoint | None, float]:
    """The typical lowest minimum downhill from the flow's ends, and the lowest loss met on the way."""
    ends = ends[: int(_MAX_SETTLED_WORK // (loss.objective.rows * loss.size**2))]
    if is_large(loss) or not len(ends):
        return None, np.inf
    settled = sweep(Training(loss, Newton(descend=True)), ends, 1, steps=100, tol=1e-11)
    arrived = settled.outcome == Outcome.CONVERGED
    lowest = settled.loss[np.isfinite(settled.loss)].min(initial=np.inf)
    best = settled.weights[arrived & (settled.loss <= settled.loss[arrived].min(initial=np.inf) + SOLVED)][:200]
    if len(best):
        sharpness = np.nan_to_num(loss.eigenvalues_at(best))[:, -1]
        with suppress(ValueError):
            return describe(loss, best[np.argsort(sharpness)[len(best) // 2]]), lowest
    return None, lowest


def _bound(training: Training, point: FixedPoint | None, run: Run, params: Params) -> Any:
    with suppress(ValueError):  # a method with decay does not rest at the point
        if point is None and run.outcome not in (Outcome.DIVERGED, Outcome.FAILED):
            return local_threshold(training, run, tol=1e-4, params=params).max_dt
        return point and stability(training, replace(point, origin=(training.loss, {})), params=params).max_dt
    return None

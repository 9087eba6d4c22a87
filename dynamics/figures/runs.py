"""Figures of runs."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dynamics.figures.style import BLUE, OUTCOME_COLOURS, finish, line_styles
from dynamics.results import show
from dynamics.runs.comparison import Comparison
from dynamics.runs.efficiency import WorkPrecision
from dynamics.runs.many import Sweep
from dynamics.runs.single import Run

_HUGE = 1e100  # Matplotlib's own arithmetic overflows not far above
_ROUNDING = 1e-15  # of a loss: a smaller difference from it means nothing
_DRAWN_WEIGHTS = 12


def _scale_for(ax: Axes, losses: Sequence[np.ndarray]) -> None:
    values = np.concatenate(losses)
    values = values[abs(values) < _HUGE]
    if values.size and values.min() >= 0 and values.max() > 100 * values.min() and values.max() > 0:
        ax.set_yscale("log", nonpositive="mask")


def _drawable(values: np.ndarray) -> np.ndarray:
    return np.where(abs(values) < _HUGE, values, np.nan)


def loss_curve(
    run: Run, ax: Axes, label: str | None = None, against: str = "time", floor: float = 0.0, weights: bool = False
) -> None:
    """The loss above `floor`, or the `weights`. Runs that are given a `label` can share the axes."""
    if against not in ("time", "step"):
        raise ValueError(f"A run cannot be drawn against {against!r}; choose 'time' or 'step'.")
    x, excess = run.times if against == "time" else run.step_numbers, run.losses - floor
    curves: list[tuple[str | None, np.ndarray]]
    if weights:
        names = run.names[:_DRAWN_WEIGHTS] or [f"weight {i + 1}" for i in range(_DRAWN_WEIGHTS)]
        titles = [label] if label and len(names) == 1 else [f"{label}: {name}" if label else name for name in names]
        curves, ylabel = list(zip(titles, run.path.T, strict=False)), names[0] if len(names) == 1 else "weights"
    else:
        rounding = _ROUNDING * abs(floor)
        curves = [(label, np.where(abs(excess) < rounding, rounding, excess))]
        ylabel = f"loss above {show(float(floor))}" if floor else "loss U"
    for (title, values), style in zip(curves, islice(line_styles(), len(ax.lines), None), strict=False):
        ax.plot(x, _drawable(values), marker="." if len(x) <= 60 else "", label=title, **style)
    if not weights:
        _scale_for(ax, [np.asarray(line.get_ydata()) for line in ax.lines])
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=against == "step"))
    title = ax.get_title() if label else f"{run.method}: {run.outcome}"
    finish(ax, title, "time t" if against == "time" else "step", ylabel)


def final_losses(result: Sweep, ax: Axes) -> None:
    """Against Δt if that was swept, else in order."""
    losses, outcomes = _drawable(result.loss.ravel()), result.outcome.ravel()
    if (losses > 0).any() and not (losses < 0).any():  # a loss of exactly zero has no place on a log scale
        losses = np.maximum(losses, losses[losses > 0].min())
    by_step = result.dt.size > 0 and np.ptp(result.dt) > 0
    x = result.dt.ravel() if by_step else (np.argsort(np.argsort(losses)) + 0.5) / losses.size
    for outcome, count in result.counts.items():
        chosen = outcomes == outcome
        style = {"color": OUTCOME_COLOURS[outcome], "ms": 3, "rasterized": True}
        ax.plot(x[chosen], losses[chosen], ".", label=f"{outcome} ({count:,})", **style)  # type: ignore[arg-type]
        lost = x[chosen & np.isnan(losses)]
        ax.plot(lost, np.full(len(lost), 0.99), "^", transform=ax.get_xaxis_transform(), **style)  # type: ignore[arg-type]
    _scale_for(ax, [losses])
    finish(ax, f"{losses.size:,} runs", "Δt" if by_step else "share of runs with a lower loss", "final loss U")


def comparison(result: Comparison, ax: Axes) -> None:
    if result.shows_shares:
        _solved_against_work(result, ax)
        return
    floor = result.lowest_loss if np.isfinite(result.lowest_loss) else 0.0
    rounding = _ROUNDING * abs(floor)
    curves = [("true flow", result.flow, {"color": "0.8", "lw": 5})]
    curves += [(row.method, row.run, style) for row, style in zip(result, line_styles(), strict=False)]
    for name, run, style in curves:
        excess = _drawable(run.losses - floor)
        ax.plot(run.times, np.where(excess > rounding, excess, np.nan), label=name, **style)  # type: ignore[arg-type]
    first = result.flow.losses[0] - floor
    if first > rounding:
        ax.set_yscale("log")
        ax.set_ylim(max(ax.get_ylim()[0], 1e-18 * first), min(ax.get_ylim()[1], 1e4 * first))
    finish(ax, "Methods from one start", "time t", f"loss above the lowest, {show(floor)}" if floor else "loss U")


def _solved_against_work(result: Comparison, ax: Axes) -> None:
    places, rows = np.arange(len(result)), result.rows
    bars = ax.barh(places, [100 * row.solved for row in rows], color=BLUE, height=0.6)
    work = [
        f"{row.solved:.0%}, {row.evaluations_to_solve:,} gradients" if row.solved else "none solved" for row in rows
    ]
    ax.bar_label(bars, work, padding=4, fontsize=9)
    ax.set_yticks(places, [row.method for row in rows], parse_math=False)
    ax.set(xlim=(0, 140), xticks=range(0, 101, 20), ylim=(len(rows) - 0.5, -0.5))
    title = f"{result.starts:,} starts up to t = {show(result.time)}, with the median work to solve"
    finish(ax, title, "starts solved (%)", "")


def work_precision(result: WorkPrecision, ax: Axes) -> None:
    for effort, style in zip(result.efforts, line_styles(), strict=False):
        ax.loglog(effort.evaluations, effort.errors, marker="o", ms=4, label=effort.method, **style)
    ax.grid(color="0.9")
    finish(ax, "Work against precision", "gradients", f"error at t = {show(result.time)}")

"""Ends at infinity: the loss settles while the weights run away."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from dynamics.results import Evidence, Result, paragraph, show
from dynamics.runs.many import sweep
from dynamics.runs.outcomes import Outcome
from dynamics.training import Training
from integrators import AdaptiveSDIRK
from symbolic import Loss
from symbolic.formulas.names import by_name
from symbolic.formulas.numbers import Floats
from symbolic.formulas.printing import text
from symbolic.loss import Params, weight_array

t = sympy.Symbol("t", positive=True)

TIMES = 10.0 ** np.arange(2, 11)
_STEPS_A_LEG = 2_000
_LATE = 1e30  # an escape is followed this long, to see whether it ends at a far minimum
_SCOUTS = 4
_WORK = 400_000  # starts times rows times weights squared


@dataclass(frozen=True, repr=False)
class Escape(Result):
    """As seen in the flow up to t = 1e10. `law` is each weight as a formula in `t`, if it fits one."""

    loss: float  # its limit
    direction: tuple[float, ...]  # a unit vector
    growth: str
    law: tuple[sympy.Expr, ...] | None
    share: float  # of the starts
    leaving: float  # the part of those runs that left the plateau again, for a lower loss
    weights: tuple[float, ...]  # of one run, at `time`
    time: float
    uncertainty: float  # of the limit
    evidence: Evidence = Evidence.NUMERICAL

    def __str__(self) -> str:
        limit = Fraction(self.loss).limit_denominator(24)
        sentence = (
            f"From {100 * self.share:.3g}% of the starts the weights head for infinity, growing {self.growth}, while "
            f"the loss tends to {limit if abs(limit - self.loss) <= 1e-7 + self.uncertainty else show(self.loss)}."
        )
        if self.leaving:
            sentence += f" It is a plateau: by t = {TIMES[-1]:g}, {self.leaving:.0%} of those runs have left it."
        if self.law and len(self.law) <= 4:
            return paragraph(f"{sentence} For large t, w ≈ ({', '.join(map(text, self.law))}).")
        return paragraph(f"{sentence} One such run goes along {show(np.round(self.direction, 2))}.")


class Escapes(Result, tuple[Escape, ...]):
    """The ends at infinity that were seen."""

    def __str__(self) -> str:
        return "\n\n".join(map(str, self)) or "No run was seen to head for infinity."


def escapes(loss: Loss, starts: Any = None, *, seed: int = 0, params: Params = None) -> Escapes:
    """The ways in which the flow escapes from the starts (by default random ones), lowest limit first."""
    loss = loss.subs(by_name(params, loss.parameters, complete=True))
    if starts is None:
        count = int(np.clip(_WORK / (loss.objective.rows * loss.size**2), 2, 1_024 if loss.size > 2 else 64))
        starts = np.random.default_rng(seed).normal(size=(count, loss.size)) * np.geomspace(0.5, 2, count)[:, None]
    w = weight_array(starts, loss.size, "the starts").reshape(-1, loss.size)
    paths, losses = _follow(loss, w)
    found = sorted(filter(None, map(_last_escape, paths, losses)), key=lambda escape: escape.loss)
    groups: list[list[Escape]] = []
    for escape in found:
        if not groups or escape.loss - groups[-1][-1].loss > 1e-5 + escape.uncertainty + groups[-1][-1].uncertainty:
            groups.append([])
        groups[-1].append(escape)
    return Escapes(
        replace(
            min(group, key=lambda escape: (escape.law is None, escape.uncertainty)),
            share=len(group) / len(w),
            leaving=float(np.mean([escape.leaving for escape in group])),
        )
        for group in (_lasting(loss, group) for group in groups)
        if group
    )


def _lasting(loss: Loss, group: list[Escape]) -> list[Escape]:
    """Without the runs that come to rest later on, at that loss. All are followed only if one of a few does."""

    def rests(some: list[Escape]) -> Any:
        starts, limits = [e.weights for e in some], [e.loss - e.uncertainty - 1e-5 for e in some]
        runs = sweep(_flow(loss), starts, time=_LATE, steps=_STEPS_A_LEG)
        return (runs.outcome == Outcome.CONVERGED) & (runs.loss >= limits)

    if not rests(group[:: math.ceil(len(group) / _SCOUTS)]).any():
        return group
    return [escape for escape, ended in zip(group, rests(group), strict=True) if not ended]


def _flow(loss: Loss) -> Training:
    return Training(loss, AdaptiveSDIRK(1e-7, 1e-9))


def _follow(loss: Loss, w: Floats) -> tuple[Floats, Floats]:
    """The weights and the loss at each of `TIMES`. A run that has converged stays put; one that is lost is NaN."""
    w, values, going = w.copy(), np.empty(len(w)), np.arange(len(w))
    paths, losses = [], []
    for duration in np.diff(TIMES, prepend=0):
        runs = sweep(_flow(loss), w[going], time=duration, steps=_STEPS_A_LEG)
        followed = (runs.time == duration) & (runs.outcome != Outcome.DIVERGED)
        w[going], values[going] = runs.weights, np.where(followed, runs.loss, np.nan)
        going = going[followed & (runs.outcome == Outcome.UNDECIDED)]
        paths.append(w.copy())
        losses.append(values.copy())
    return np.stack(paths, axis=1), np.stack(losses, axis=1)


def _last_escape(path: Floats, losses: Floats) -> Escape | None:
    """The escape that a run is on at the end, or else the last plateau that it was on before the loss fell away."""
    for end in range(len(TIMES), 2, -1):
        fall = losses[end - 2] - losses[end - 1]
        left = losses[end - 1] - losses[-1] > max(300 * fall, 1e-6)
        if (end == len(TIMES) or left) and (
            escape := _escape(path[end - 3 : end], losses[end - 3 : end], TIMES[end - 1])
        ):
            return replace(escape, leaving=float(left))
    return None


def _escape(path: Floats, losses: Floats, time: float) -> Escape | None:
    """From the weights and losses at three times a factor of ten apart."""
    moves, falls = np.diff(path, axis=0), -np.diff(losses)
    before, last = np.linalg.norm(moves, axis=1)
    outward = np.linalg.norm(path[-1]) > np.linalg.norm(path[-2])
    settles = falls[-1] < 0.9 * falls[-2] or abs(falls[-1]) < 1e-14
    if not (last > 1e-2 and last > 0.85 * before and outward and settles):
        return None
    ratio = falls[-1] / falls[-2] if falls[-1] > 1e-14 else 0
    remaining = falls[-1] * ratio / (1 - ratio)  # the falls are a geometric series
    uncertainty = float(max(remaining, abs(falls[-1]), 1e-14))
    limit = 0.0 if abs(losses[-1] - remaining) < uncertainty else losses[-1] - remaining
    power, steady = math.log10(last / before), np.linalg.norm(moves[-1] / last - moves[-2] / before) < 1e-2
    growth, law = "without a simple law", None
    if steady and abs(power) < 2e-3:
        slopes = moves[-1] / math.log(10)
        growth, law = "like log t", _law(slopes, sympy.log(t), path[-1] - slopes * math.log(time))
    elif steady and power > 0.02:
        scales = moves[-1] / (time**power - (time / 10) ** power)
        growth, law = f"like t^{power:.3g}", _law(scales, t ** sympy.Float(f"{power:.4g}"), 0 * scales)
    elif abs(power) <= 0.02:
        growth = "about like log t"
    elif power < 0:
        growth = "more slowly than log t"
    direction = np.round(moves[-1] / last, 6) + 0.0
    return Escape(
        float(limit), tuple(direction.tolist()), growth, law, 1.0, 0.0, tuple(path[-1].tolist()), time, uncertainty
    )


def _law(scales: Floats, shape: sympy.Expr, offsets: Floats) -> tuple[sympy.Expr, ...]:
    def digits(value: float) -> sympy.Expr:
        rounded = float(f"{value:.4g}") if abs(value) > 1e-4 * abs(scales).max() else 0.0
        return sympy.Integer(int(rounded)) if rounded.is_integer() else sympy.Float(rounded)

    return tuple(digits(scale) * shape + digits(offset) for scale, offset in zip(scales, offsets, strict=True))

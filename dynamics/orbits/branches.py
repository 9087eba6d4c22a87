"""Follows fixed points and cycles as Δt or a parameter changes, by pseudo-arclength, and finds their bifurcations."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dynamics.orbits.iteration import StepMap
from dynamics.orbits.riders import require_map
from dynamics.results import Result, Settings, Word, show, table
from dynamics.training import Training
from symbolic.formulas.names import by_name, name_of
from symbolic.formulas.numbers import Floats, floats, whole
from symbolic.loss import Params, weight_array

_MAX_POINTS = 1_500
_LONGEST, _SHORTEST = 0.02, 1e-13  # steps of arclength, with the parameter's range counting as 1
_WILD = 30  # a doubled branch is left once a multiplier is this large
_NEUTRAL = 1e-8


class Event(Word):
    FOLD = "fold"
    PITCHFORK = "pitchfork"  # or another crossing of two branches
    FLIP = "flip"
    NEIMARK_SACKER = "Neimark-Sacker"


class Bifurcation(NamedTuple):
    event: Event
    value: float
    period: int
    weights: Floats
    onset: str  # of a flip: "soft" (a small stable oscillation), "hard" (a jump) or "degenerate"


class Branch(NamedTuple):
    values: Floats
    points: Floats  # (values, period, weights)
    radius: Floats  # the largest multiplier's size, neutral directions aside


@dataclass(frozen=True, repr=False, eq=False)
class Continuation(Result):
    """The first branch, then each that is born at a flip of the one before. All of it is numerical."""

    name: str
    branches: tuple[Branch, ...]
    bifurcations: tuple[Bifurcation, ...]
    names: tuple[str, ...]
    settings: Settings

    @property
    def flips(self) -> Floats:
        """The value at the first flip of each period."""
        firsts = {b.period: b.value for b in reversed(self.bifurcations) if b.event is Event.FLIP}
        return np.array([firsts[period] for period in sorted(firsts)])

    @property
    def feigenbaum_ratios(self) -> Floats:
        """Each gap between flips over the next."""
        gaps = np.diff(self.flips)
        return gaps[:-1] / gaps[1:]

    def __str__(self) -> str:
        rows = [
            (
                f"{round(b.value, 13) + 0.0:.10g}",
                b.event + f" ({b.onset})" * bool(b.onset),
                str(b.period),
                show(np.round(b.weights, 9)),
            )
            for b in self.bifurcations
        ]
        lines = [table((self.name, "bifurcation", "period", "weights"), rows) if rows else "No bifurcation was met."]
        lines += [f"The gaps between flips shrink by {show(self.feigenbaum_ratios, digits=5)}."] * (len(self.flips) > 2)
        return "\n".join([*lines, f"The first branch ends at {self.name} = {show(self.branches[0].values[-1])}."])


class _Spot(NamedTuple):
    """`y` is the point followed by the parameter's part of its range."""

    y: Floats
    heading: Floats
    jacobian: Floats
    multipliers: Any


class _Follower:
    def __init__(self, step: StepMap, name: str, first: float, last: float, period: int) -> None:
        self.step, self.name, self.first, self.span, self.period = step, name, first, last - first, period
        self.neutral = 0

    def value(self, y: Floats) -> float:
        return float(self.first + y[-1] * self.span)

    def linearised(self, points: Floats, value: Any) -> tuple[Floats, Floats]:
        return self.step.linearised(points, self.period, {self.name: value})

    def correct(self, guess: Floats, heading: Floats) -> _Spot | None:
        """Newton's method, across the heading."""
        y, size, nudge = guess, self.step.size, 1e-6 / self.period**2
        for _ in range(12):
            images, jacobians = self.linearised(
                np.tile(y[:-1], (3, 1)), self.value(y) + self.span * nudge * np.array([0, 1, -1])
            )
            drift = (images[1] - images[2]) / (2 * nudge)
            matrix = np.vstack([np.column_stack([jacobians[0] - np.eye(size), drift]), heading])
            if not np.isfinite(matrix).all():
                return None
            inverse = np.linalg.pinv(matrix, rtol=1e-13 if not self.neutral else 1e-9)
            miss = np.append(images[0] - y[:-1], heading @ (y - guess))
            move = inverse @ miss
            y = y - move
            if abs(miss).max() < 1e-13 * self.period * max(1, abs(y).max()) and abs(move).max() < 1e-9:
                multipliers = np.linalg.eigvals(jacobians[0])
                ahead = inverse[:, -1] / np.linalg.norm(inverse[:, -1])
                return _Spot(y, ahead, jacobians[0], multipliers[np.argsort(abs(multipliers - 1))][self.neutral :])
        return None

    def ahead(self, spot: _Spot, length: float) -> _Spot | None:
        return self.correct(spot.y + length * spot.heading, spot.heading)

    def follow(self, spot: _Spot, length: float, wild: float) -> tuple[list[_Spot], list[tuple[Event, _Spot]]]:
        spots, events = [spot], []
        while len(spots) < _MAX_POINTS and length > _SHORTEST and _radius(spot) < wild:
            edge = (float(spot.heading[-1] > 0) - spot.y[-1]) / spot.heading[-1] if spot.heading[-1] else math.inf
            if edge < 1e-9:
                break
            new = self.ahead(spot, taken := min(length, edge))
            if new is None or new.heading @ spot.heading < 0.98 or _jump(spot, new) > 0.25:
                length = taken / 2
                continue
            if _outside(new).sum() != _outside(spot).sum():
                events.append(self._locate(spot, new, taken))
            spots.append(spot := new)
            length = min(1.4 * taken, _LONGEST)
        return spots, events

    def _locate(self, before: _Spot, after: _Spot, length: float) -> tuple[Event, _Spot]:
        low, high, near, far = 0.0, length, before, after
        for _ in range(50):
            middle = self.ahead(before, (low + high) / 2)
            if middle is None:
                break
            if _outside(middle).sum() == _outside(before).sum():
                low, near = (low + high) / 2, middle
            else:
                high, far = (low + high) / 2, middle
        flips, folds, _ = _outside(far) != _outside(near)
        turned = before.heading[-1] * after.heading[-1] < 0
        return Event.FLIP if flips else (
            Event.FOLD if turned else Event.PITCHFORK
        ) if folds else Event.NEIMARK_SACKER, far

    def flip_direction(self, spot: _Spot) -> tuple[Floats, str]:
        """The direction of the new oscillation, and the sign of the normal form's cubic coefficient."""
        values, vectors = np.linalg.eig(spot.jacobian)
        q = vectors[:, np.argmin(abs(values + 1))].real
        p = np.linalg.svd((spot.jacobian + np.eye(len(q))).T)[2][-1]
        q, h = q / np.linalg.norm(q), 1e-3 / self.period**2
        ahead, behind = self.linearised(spot.y[:-1] + h * np.array([q, -q]), self.value(spot.y))[1]
        second, third = (ahead - behind) / (2 * h), (ahead - 2 * spot.jacobian + behind) @ q / h**2
        offset = np.linalg.lstsq(spot.jacobian - np.eye(len(q)), second @ q, rcond=1e-9)[0]
        terms = np.array([p @ third / 6, -p @ second @ offset / 2]) / (p @ q)
        if self.neutral or abs(terms.sum()) <= 1e-4 * abs(terms).sum() + 1e-15 / h**2:
            return q, "degenerate"
        return q, "soft" if terms.sum() > 0 else "hard"

    def branch(self, spots: list[_Spot]) -> Branch:
        values = np.array([self.value(spot.y) for spot in spots])
        points = [np.array([spot.y[:-1] for spot in spots])]
        for _ in range(self.period - 1):
            points.append(self.step.images(points[-1], 1, {self.name: values}))
        return Branch(values, np.stack(points, axis=1)[..., : self.step.weights], np.array(list(map(_radius, spots))))


def _radius(spot: _Spot) -> float:
    return float(abs(spot.multipliers).max(initial=0))


def _jump(old: _Spot, new: _Spot) -> float:
    """How far the multipliers near the unit circle have moved."""
    sizes = [np.sort(np.minimum(abs(spot.multipliers), 3)) for spot in (old, new)]
    signs = [np.sort(np.clip(spot.multipliers.real, -3, 3)) for spot in (old, new)]
    return float(max(abs(sizes[1] - sizes[0]).max(initial=0), abs(signs[1] - signs[0]).max(initial=0)))


def _outside(spot: _Spot) -> Any:
    """The counts of multipliers outside the unit circle: below -1, above +1, and complex."""
    m = spot.multipliers[abs(spot.multipliers) > 1]
    return np.array([np.sum((m.imag == 0) & (m.real < 0)), np.sum((m.imag == 0) & (m.real > 0)), np.sum(m.imag != 0)])


def continuation(
    training: Training,
    start: Any,
    values: tuple[float, float],
    name: Any = "dt",
    *,
    dt: float | None = None,
    max_period: int = 8,
    params: Params = None,
) -> Continuation:
    """Follow a fixed point, or an `Orbit`, as `name` goes from `values[0]`, where `start` lies, towards `values[1]`.

    At a branch's first flip the doubled orbit is followed too, up to `max_period`.
    """
    require_map(training, dt, full_batch=True)
    name, limits = name_of(name), floats(values, "the range")
    if limits.shape != (2,) or limits[0] == limits[1] or (name == "dt" and limits.min() <= 0):
        raise ValueError("The range must be two different values, positive for dt; give (first, last).")
    first, last = limits.tolist()
    given = dict(params or {}) if name == "dt" else by_name({**(params or {}), name: first}, training.parameters)
    step = StepMap(training, first if name == "dt" else dt, given)  # type: ignore[arg-type]
    x = getattr(start, "state", None) if hasattr(start, "period") else None
    x = step.first_points(weight_array(start, step.weights, "the start")[None])[0] if x is None else x
    follower, across = _Follower(step, name, first, last, getattr(start, "period", 1)), np.eye(step.size + 1)[-1]
    near = np.linalg.eigvals(np.nan_to_num(follower.linearised(x[None], first)[1][0], posinf=0, neginf=0))
    follower.neutral = int((abs(near - 1) < _NEUTRAL).sum())
    spot, length, wild = follower.correct(np.append(x, 0), across), _LONGEST / 4, math.inf
    if spot is None:
        raise ValueError(f"No orbit was found near the start at {name} = {first:g}; take one from periodic_orbits.")
    branches, found = [], []
    while spot is not None:
        spots, events = follower.follow(spot, length, wild)
        branches.append(follower.branch(spots))
        for event, at in events:
            onset = follower.flip_direction(at)[1] if event is Event.FLIP else ""
            found.append(Bifurcation(event, follower.value(at.y), follower.period, at.y[: step.weights], onset))
        flip = next((at for event, at in events if event is Event.FLIP), None)
        if flip is None or 2 * follower.period > whole(max_period, "max_period"):
            break
        direction, onset = follower.flip_direction(flip)
        follower.period *= 2
        length, wild, heading = 1e-2 / follower.period**1.5, _WILD, np.append(direction, 0)
        spot = None if onset == "degenerate" else follower.correct(flip.y + length * heading, heading)
    names = tuple(map(str, training.loss.weights))
    return Continuation(
        "Δt" if name == "dt" else name, tuple(branches), tuple(found), names, training.settings(**step.values)
    )

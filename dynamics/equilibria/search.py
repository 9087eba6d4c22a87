"""Fixed points by compiled runs from many starts: a descent for the minima, and Newton's method for all."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dynamics.equilibria.boxes import Box, contains
from dynamics.equilibria.local.describe import describe
from dynamics.equilibria.local.kinds import settle
from dynamics.equilibria.local.numerical import FLAT, numerical_point, settled_on_edge
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.equilibria.seeking import dying_runs, newton_runs
from dynamics.runs.convergence import TOLERANCE, assess
from dynamics.runs.outcomes import Outcome
from symbolic import Loss
from symbolic.formulas.numbers import Floats
from symbolic.networks.backpropagation import NetworkObjective

MAX_STARTS = 1_024
MAX_GROUPS = 200
_WORK = 6e6  # starts times rows times weights squared
_DYING_STEPS = 20_000
_JAMMED = 16
_FAR, _FAR_ON_DATA = 30, 1e9  # times the size of the starts; data may come in large units
_SAME = 1e-6


def starts_for(loss: Loss, box: Box | None, seed: int) -> Floats:
    count = int(np.clip(_WORK / (loss.objective.rows * loss.size**2 * max(1, loss.size / 8)), 4, MAX_STARTS))
    random = np.random.default_rng(seed)
    if box:
        low, high = np.transpose(box)
        return random.uniform(low, high, (count, loss.size))
    widest = 2 if isinstance(loss.objective, NetworkObjective) else 8
    return random.normal(size=(count, loss.size)) * np.geomspace(0.3, widest, count)[:, None]


def searched_points(loss: Loss, box: Box | None, seed: int) -> list[FixedPoint]:
    starts = starts_for(loss, box, seed)
    runs = newton_runs(loss, starts)
    weights = np.vstack([run.weights for run in runs])
    arrived = np.concatenate([run.outcome == Outcome.CONVERGED for run in runs])
    rested = _rests_on_kinks(loss, starts[: 1 + len(starts) // 8]) if loss.has_kinks else starts[:0]
    if loss.is_partial:  # Newton's method also jams at the edge of the domain, before the other weights have settled
        jammed = runs[0].weights[~arrived[: len(starts)] & np.isfinite(runs[0].loss)]
        with np.errstate(all="ignore"):
            rested = np.vstack([rested, *(settled_on_edge(loss, w) for w in jammed[:_JAMMED])])
    if len(rested):
        weights = np.vstack([weights, rested])
        arrived = np.append(arrived, assess(loss, rested, {}).distance <= TOLERANCE)
    if box:
        arrived &= contains(box, weights)
    far = abs(starts).max() * (_FAR_ON_DATA if isinstance(loss.objective, NetworkObjective) else _FAR)
    points = [p for p in _merged(loss, weights[arrived]) if not _is_runaway(loss, p, far)] if arrived.any() else []
    origin = np.zeros(loss.size)  # symmetry makes it a fixed point often, and too degenerate to be found
    inside = not box or contains(box, origin)
    if (
        inside
        and abs(loss.gradient(origin)).max() < 1e-14
        and not any(abs(np.array(p.weights, float)).max() < _SAME for p in points)
    ):
        with suppress(ValueError):
            point = describe(loss, origin)
            points += [point] * (
                not any(
                    p.dimension
                    and (p.kind, p.dimension) == (point.kind, point.dimension)
                    and np.isclose(p.loss, float(point.loss))
                    for p in points
                )
            )
    return [replace(point, kind=Kind.MINIMUM) if _holds_descent(loss, point) else point for point in points]


def _is_runaway(loss: Loss, point: FixedPoint, far: float) -> bool:
    """Far enough out, a valley's walls hide the slope of its floor. Only a clear root is believed there."""
    w = np.array(point.weights, dtype=float)
    if point.on_kink or abs(w).max() <= far:
        return False
    step = np.linalg.lstsq(loss.hessian_at(w), loss.gradient(w), rcond=1e-300)[0]
    return not (all(point.eigenvalues or [0]) and abs(step).max() <= 1e-9 * abs(w).max())


def _holds_descent(loss: Loss, point: FixedPoint) -> bool:
    """Whether descent comes back from all sides to a point on a kink, whose kind no Hessian can give."""
    if not (loss.has_kinks and point.on_kink and point.kind is Kind.DEGENERATE and loss.objective.rows == 1):
        return False
    w = np.array(point.weights, dtype=float)
    scales, moves = np.maximum(1, abs(w)), np.random.default_rng(0).normal(size=(16, loss.size))
    ends = dying_runs(loss, w + 1e-3 * scales * np.vstack([moves, -moves]), _DYING_STEPS).weights
    around = loss.value(w + 1e-6 * scales * np.vstack([moves, -moves]))  # long steps could hop over a dip
    return bool((abs(ends - w) <= 1e-8 * scales).all() and (around > loss.value(w)).all())


def _rests_on_kinks(loss: Loss, starts: Floats) -> Floats:
    """Weights that a dying step leaves at zero, as under an L1 penalty, are held there while the others settle."""
    runs = dying_runs(loss, starts, _DYING_STEPS)
    slopes = loss.gradient(starts)
    jitter = 1e-11 * abs(slopes[np.isfinite(slopes)]).max(initial=1)  # the last steps still cross the kink by this much
    ends: Floats = np.where(abs(runs.weights) < jitter, 0, runs.weights)[runs.outcome != Outcome.DIVERGED]
    for free in np.unique(ends != 0, axis=0):
        if not free.all():
            alike = ((ends != 0) == free).all(axis=1)
            with np.errstate(all="ignore"):
                ends[alike] = settle(loss, ends[alike], np.eye(loss.size)[free])[0]
    return ends


def _merged(loss: Loss, weights: Floats) -> list[FixedPoint]:
    """One row for each isolated point, up to a network's symmetries, and one for each kind of set."""
    values = loss.value(weights)
    spectra = np.nan_to_num(loss.eigenvalues_at(weights))
    rows: dict[Any, FixedPoint] = {}
    for level, members in _groups(loss, weights, values, spectra)[:MAX_GROUPS]:
        point = _describe(loss, weights[members[0]])
        if point.on_kink:  # settling can bring groups at different levels to one point
            w = np.array(point.weights, float)
            twins = (k for k, p in rows.items() if p.on_kink and np.allclose(np.array(p.weights, float), w, 0, 1e-12))
            level = next(twins, (level,))[0]
        isolated = point.dimension == 0 and all(point.eigenvalues or ())
        key: Any = (level, int(members[0])) if isolated else (level, point.kind, point.dimension, point.on_kink)
        if point.dimension == 0 and not isolated:
            key = (level, tuple(np.round(weights[members[0]], 3) + 0.0))
        samples = tuple(map(tuple, weights[members].tolist())) if point.dimension != 0 else ()
        rows[key] = replace(rows.get(key, point), samples=rows.get(key, point).samples + samples)
    # A point too near the edge of a set to be judged says nothing beside the set itself.
    sets = {(key[0], point.kind) for key, point in rows.items() if point.dimension}
    levels = {level for level, _ in sets}
    return [
        point
        for key, point in rows.items()
        if point.dimension is not None
        or point.on_kink
        or not ((key[0], point.kind) in sets or (point.kind is Kind.DEGENERATE and key[0] in levels))
    ]


def _describe(loss: Loss, w: Floats) -> FixedPoint:
    """Newton's method only creeps up on a degenerate point, so a round one close by is tried."""
    point = numerical_point(loss, w)
    rounded = np.round(w, 3) + 0.0
    if (
        abs(rounded - w).max() < 1e-5
        and not np.any(loss.gradient(rounded))
        and not np.array_equal(rounded, point.weights)
    ):
        with suppress(ValueError):
            return describe(loss, rounded)
    return point


def _groups(loss: Loss, weights: Floats, values: Floats, spectra: Floats) -> list[tuple[int, Any]]:
    """Indices of points that are alike, each group with its level of the loss and its best member first."""
    order = np.argsort(values)
    levels = np.empty(len(order), dtype=int)
    levels[order] = np.cumsum(np.diff(values[order], prepend=-np.inf) > 1e-9 * abs(values[order]) + 1e-15)
    sizes = abs(spectra) / np.maximum(abs(spectra).max(axis=1, keepdims=True, initial=0), 1e-300)
    flat, unclear = sizes <= FLAT, ((sizes > 1e-13) & (sizes < 1e-5)).any(axis=1)
    by_signs = defaultdict(list)
    for index in np.lexsort((spectra[:, -1], unclear, levels)):
        by_signs[levels[index], flat[index].sum(), (~flat[index] & (spectra[index] < 0)).sum()].append(index)
    clear_levels = set(levels[~unclear & flat.any(axis=1)])
    symmetric = isinstance(loss.objective, NetworkObjective) and len(loss.objective.layers) > 1
    groups = []
    for (level, nullity, _), indices in by_signs.items():
        members = np.array(indices)
        if unclear[members[0]] and level in clear_levels:
            continue
        spread = len(np.unique(np.round(weights[members], 2), axis=0))
        if nullity and spread > max(1, len(members) // 4):
            groups.append((int(level), members))
            continue
        marks = spectra if symmetric and not nullity else weights
        while members.size:
            same = abs(marks[members] - marks[members[0]]).max(axis=1) <= (1e-2 if nullity else 10 * _SAME) * (
                1 + abs(marks[members[0]]).max()
            )
            groups.append((int(level), members[same]))
            members = members[~same]
    return groups

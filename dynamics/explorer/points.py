"""Fixed points at the sliders' values. `fixed_points` compiles anew for each value; this search never does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from dynamics.equilibria.local.kinds import kind_by_signs
from dynamics.equilibria.local.numerical import FLAT, numerical_point
from dynamics.equilibria.points import FixedPoint
from dynamics.equilibria.seeking import dying_runs, newton_runs
from dynamics.portraits.phase import View
from dynamics.results import Evidence
from dynamics.runs.outcomes import Outcome
from symbolic import Loss
from symbolic.formulas.numbers import Floats

_WORK = 20_000  # starts times rows times weights squared
_DYING_STEPS = 4_000
_SAME, _NEAR = 1e-7, 1e-3  # regular points are found to rounding, and degenerate ones only roughly
_MAX_IRREGULAR = 8  # each takes milliseconds to describe


def settled(loss: Loss, starts: Floats, params: Mapping[str, float]) -> Floats:
    """The fixed points that are reached from these starts, with repeats."""
    runs = newton_runs(loss, starts, params=params, threads=1)
    if loss.has_kinks:
        runs.append(dying_runs(loss, starts[:16], _DYING_STEPS, params, threads=1))
    return np.vstack([run.weights[run.outcome == Outcome.CONVERGED] for run in runs])


def by_distance(weights: Floats, target: Floats) -> Floats:
    return weights[np.argsort(np.hypot.reduce(abs(weights - target), axis=1), kind="stable")]


def search(loss: Loss, view: View, target: Floats, params: Mapping[str, float]) -> list[FixedPoint]:
    """The point nearest to `target`, and then those that are found in the view's line or plane."""
    count = int(np.clip(_WORK / (loss.objective.rows * loss.size**2), 4, 512))
    spread = view.spread(np.random.default_rng(0).random((count, len(view.axes))))
    found = by_distance(settled(loss, np.vstack([target, view.centre, spread]), params), target)
    found = found[view.holds(found) | (np.arange(len(found)) == 0)]
    found = found[np.sort(np.unique(np.round(found, 9) + 0.0, axis=0, return_index=True)[1])]
    if not len(found):
        return []
    values, spectra = loss.value(found, params), loss.eigenvalues_at(found, params)
    regular, left = _is_regular(loss, found, spectra, params), np.ones(len(found), dtype=bool)
    given, points, budget = cache(lambda: loss.subs(params)), [], _MAX_IRREGULAR
    while left.any():
        first = int(left.argmax())
        w, spectrum = found[first], spectra[first].tolist()
        gaps = abs(found - w).max(axis=1) / max(1, abs(w).max())
        alike = gaps <= _SAME
        if regular[first] and not loss.is_on_kink(w, params):
            kind = kind_by_signs(spectrum[-1] > 0, spectrum[0] < 0)
            weights = tuple(np.where(abs(w) < 1e-14, 0, w).tolist())
            points.append(FixedPoint(weights, float(values[first]), tuple(spectrum), kind, 0, Evidence.NUMERICAL))
        elif (budget := budget - 1) >= 0:
            alike |= ~regular & (gaps <= _NEAR)
            with suppress(ValueError), np.errstate(all="ignore"):
                point = numerical_point(given(), w)
                if point.dimension:
                    alike |= ~regular & np.isclose(values, values[first], rtol=1e-9, atol=1e-15)
                    point = replace(point, samples=tuple(map(tuple, found[alike & left].tolist())))
                points.append(point)
        left &= ~alike
    return points


def _is_regular(loss: Loss, weights: Floats, spectra: Floats, params: Mapping[str, float]) -> Any:
    """Whether no eigenvalue is zero. One that is tiny only as the error of the weights is changes with them."""
    nudges = 1e-6 * np.maximum(1, abs(weights)) * np.cos(np.arange(loss.size))
    change = abs(loss.eigenvalues_at(weights + nudges, params) - spectra)
    sizes = abs(spectra)
    return ((change < sizes / 100) & (sizes > FLAT * sizes.max(axis=1, keepdims=True))).all(axis=1)

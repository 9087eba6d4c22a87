"""Results as JSON. A number comes as a float, and beside it as `*_exact` SymPy text if it has a closed form."""

import json
import math
from functools import singledispatch
from typing import Any

import numpy as np
import sympy

from dynamics.bounds.record import Stability
from dynamics.curvature.tracking import Track
from dynamics.equilibria.points import FixedPoint
from dynamics.report.study import Study
from dynamics.report.summary import update
from dynamics.results import Result
from dynamics.runs.comparison import Comparison
from dynamics.runs.single import Run
from symbolic.derivation import Derivation
from symbolic.formulas.printing import latex

FORMAT = 1


def dumps(contents: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT} | as_data(contents), indent=2, ensure_ascii=False, allow_nan=False)


def _number(value: Any) -> Any:
    """None for what is not a finite number."""
    if isinstance(value, tuple):
        return [_number(entry) for entry in value]
    if value is None or getattr(value, "free_symbols", None):
        return None
    return float(value) if math.isfinite(value) else None


def _both(name: str, value: Any) -> dict[str, Any]:
    entries = value if isinstance(value, tuple) else (value,)
    is_exact = all(isinstance(entry, sympy.Basic) and not entry.has(sympy.Float) for entry in entries)
    return {name: _number(value), f"{name}_exact": as_data(value) if is_exact else None}


@singledispatch
def as_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_data(entry) for key, entry in value.items()}
    if isinstance(value, Result):
        return as_data(vars(value))
    if isinstance(value, sympy.Eq):
        return {"left": str(value.lhs), "right": str(value.rhs), "latex": latex(value)}
    if hasattr(value, "_asdict"):
        return as_data(value._asdict())
    if isinstance(value, np.ndarray | np.generic):
        return as_data(value.tolist())
    if isinstance(value, complex):
        return {"real": _number(value.real), "imaginary": _number(value.imag)}
    if isinstance(value, tuple | list):
        return [as_data(entry) for entry in value]
    if isinstance(value, sympy.Basic):
        return str(value)
    return _number(value) if isinstance(value, float) else value


@as_data.register
def _(point: FixedPoint) -> Any:
    plain = ("kind", "dimension", "evidence", "on_kink", "radius", "condition", "equations", "eigenvalues_along")
    return as_data({name: getattr(point, name) for name in plain}) | {
        **_both("weights", point.weights),
        **_both("loss", point.loss),
        **_both("eigenvalues", point.eigenvalues),
    }


@as_data.register
def _(result: Stability) -> Any:
    plain = ("method", "headline", "evidence", "stable_dt", "valid_if", "max_dt_along", "multipliers", "neutral")
    more = ("crossing", "fastest_dt", "fastest_rate", "notes")
    return _both("max_dt", result.max_dt) | as_data({name: getattr(result, name) for name in plain + more})


@as_data.register
def _(run: Run) -> Any:
    plain = ("method", "outcome", "reason", "steps", "evaluations", "weights", "loss", "times", "losses", "path")
    return as_data({name: getattr(run, name) for name in plain})


@as_data.register
def _(comparison: Comparison) -> Any:
    rows = [
        {key: x for key, x in vars(row).items() if key != "run"} | _both("max_dt", row.max_dt) for row in comparison
    ]
    return as_data(
        {"time": comparison.time, "starts": comparison.starts, "lowest_loss": comparison.lowest_loss, "rows": rows}
    )


@as_data.register
def _(run: Track) -> Any:
    return as_data(vars(run) | {"edge": run.edge})


@as_data.register
def _(derivation: Derivation) -> Any:
    return as_data(derivation.sections)


def study_data(study: Study) -> dict[str, Any]:
    if study.is_large:
        return {"answer": study.answer, "loss": str(study.loss.objective), "runs": study.tracks}
    leading = study.leading
    return {
        "answer": study.answer,
        **_both("max_dt", leading and (leading.max_dt if leading.max_dt_along is None else leading.max_dt_along)),
        "loss": str(study.loss.objective),
        "weights": study.loss.weights,
        "update": list(update(study)),
        "fixed_points": study.points,
        "bounds": [{"point": bounds.point, "methods": bounds.results} for bounds in study.bounds],
        "start": study.starts[0] if study.has_numbers else None,
        "comparison": study.comparison if study.has_numbers else None,
    }

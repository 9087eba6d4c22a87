"""What else can be said about where training ends, in words for a student. A part that does not apply is left out."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dynamics.equilibria.boxes import show_box
from dynamics.equilibria.certified.curvature import safe_step
from dynamics.equilibria.features.answers import is_two_valued, learning
from dynamics.equilibria.features.invariants import conserved
from dynamics.equilibria.features.regions import is_piecewise_linear, linear_region, solution_regions
from dynamics.equilibria.points import Kind
from dynamics.report.study import Study
from dynamics.results import paragraph, show, table
from integrators.contract import label
from symbolic.formulas.numbers import floats

_MEANINGS = {
    Kind.MINIMUM: "At a minimum no small move lowers the loss, so training with a small enough step ends there.",
    Kind.SADDLE: "At a saddle the loss rises in some directions and falls in others: runs slow down, then leave.",
    Kind.MAXIMUM: "At a maximum no small move raises the loss, and runs leave it.",
    Kind.DEGENERATE: "At a degenerate point the curvature does not tell whether runs stay.",
    Kind.CONDITIONAL: "A conditional point changes its kind with the parameters.",
    "exact": "Exact means in closed form, even where a decimal is shown.",
    "certified": "Certified means proved to exist, within rounding of the digits shown.",
    "numerical": "Numerical means computed, and not proved.",
}
_SAFE_STEP_WEIGHTS = 4
_LISTED = 12


class Finding(NamedTuple):
    key: str
    title: str
    text: str
    result: Any


def glossary(study: Study) -> str:
    used = {word for point in study.points for word in (point.kind, point.evidence)}
    sentences = ["At a fixed point the gradient is zero. Sharpness is the greatest curvature there."]
    sentences += [meaning for word, meaning in _MEANINGS.items() if word in used]
    if any(point.on_kink for point in study.points):
        sentences.append("On a kink the slope jumps, so there is no curvature and no step-size bound.")
    return " ".join(sentences)


def findings(study: Study) -> list[Finding]:
    parts: list[Callable[[Study], Iterator[Finding]]] = [
        _undecided,
        _manifold,
        _gate,
        _regions,
        _invariants,
        _safe_step,
    ]
    found: list[Finding] = []
    for part in parts:
        with suppress(ValueError):  # it refuses a loss that is too large for it, or has symbols
            found += part(study)
    return found


def _undecided(study: Study) -> Iterator[Finding]:
    if boxes := study.points.undecided:
        lines = [*map(show_box, boxes[:_LISTED]), *["…"] * (len(boxes) > _LISTED)]
        yield Finding("undecided", "Where the proof is undecided", "\n".join(lines), boxes)


def _manifold(study: Study) -> Iterator[Finding]:
    if study.manifold is None:
        return
    words = str(study.manifold)
    with suppress(ValueError):
        if isinstance(study.dt, float) and study.batches is None:
            part = study.manifold.stable_part(study.methods[0], study.dt)
            where = "on all of it" if part.is_Atom else f"where {show(part.evalf(6))}"
            words += f"\nAt Δt = {show(study.dt)}, {label(study.methods[0])} is stable {where}."
    yield Finding("manifold", "Along the lowest set of minima", words, study.manifold)


def _gate(study: Study) -> Iterator[Finding]:
    if is_two_valued(study.loss):
        places = [(f"{point.title} at loss {show(point.loss)}", point) for point in study.points[:_LISTED]]
        places += [(f"escape towards loss {escape.loss:.4g}", escape) for escape in study.points.escapes]
        results = [learning(study.loss, place) for _, place in places]
        rows = [[name, result.score] for (name, _), result in zip(places, results, strict=True)]
        if results:
            others = [table(("at the", "rows"), rows)] if len(rows) > 1 else []
            yield Finding(
                "learning",
                "Does it learn the rows?",
                "\n".join([*others, f"At the {rows[0][0]}:", str(results[0])]),
                results,
            )


def _regions(study: Study) -> Iterator[Finding]:
    if study.loss.has_kinks and is_piecewise_linear(study.loss):
        with suppress(ValueError):
            regions = solution_regions(study.loss)
            yield Finding("solution_regions", "Linear regions that hold solutions", str(regions), regions.regions)
            if regions:
                return
        for point in study.minima[:1]:
            region = linear_region(study.loss, point)
            yield Finding("linear_region", "The lowest minimum's linear region", str(region), region)


def _invariants(study: Study) -> Iterator[Finding]:
    if invariants := conserved(study.loss):
        words = f"{invariants}\nA method's finite steps let them drift."
        yield Finding("conserved", "What training cannot change", words, [x.expr for x in invariants])


def _safe_step(study: Study) -> Iterator[Finding]:
    if study.loss.is_quadratic or (study.loss.size > _SAFE_STEP_WEIGHTS and not study.box):
        return
    reach = np.ceil(max([2, *(1.5 * abs(w) for point in study.minima for w in floats(point.weights, "a minimum"))]))
    result = safe_step(study.loss, study.box or (-reach, reach), seconds=1)
    if np.isfinite(result.sharpness):
        words = paragraph("A bound at a minimum is local. This one holds in a whole box.")
        yield Finding("safe_step", "A step that is safe everywhere", f"{words}\n{result}", result)

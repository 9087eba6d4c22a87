"""A study as a short text that leads with the answer."""

import textwrap
from collections.abc import Sequence

import sympy

from dynamics.bounds.matrix_free import LargeStability
from dynamics.bounds.record import Stability
from dynamics.fields.equations import Equations
from dynamics.report.columns import columns_sentence, scale_sentence
from dynamics.report.findings import findings, glossary
from dynamics.report.study import Bounds, Study
from dynamics.results import paragraph, show, show_set, table
from integrators.contract import label
from symbolic.formulas.printing import text

LOCAL = "These bounds are local: they hold for runs that start near the minimum."
GLOBAL = "The loss is quadratic, so these bounds hold from any start."
TRAINED = (
    "This network is too large for its fixed points to be listed, so it was trained. A local threshold is no "
    "promise: past it the loss oscillates, and may or may not blow up."
)
_SHORT_UPDATE = 600  # characters


def section(title: str, *parts: object) -> str:
    return f"{title}\n" + textwrap.indent("\n".join(map(str, parts)), "  ")


def _brief(bound: sympy.Expr) -> str:
    """A table is for comparing, so a long closed form becomes a decimal."""
    return show(float(bound)) if bound.is_number and len(show(bound)) > 12 else show(bound)


def bound_cell(result: Stability | str) -> str:
    if isinstance(result, str):
        return "rests elsewhere"
    if result.stable_dt is None:
        return "undecided"
    if result.max_dt_along is not None:
        return f"Δt < {show(result.max_dt_along)}"
    if result.max_dt is None or not isinstance(result.stable_dt, sympy.Interval):
        return show_set(result.stable_dt)
    return "every Δt" if result.max_dt == sympy.oo else f"Δt < {_brief(result.max_dt)}"


def bound_cells(study: Study, rows: Sequence[Bounds]) -> tuple[list[str], list[list[str]]]:
    def place(bounds: Bounds) -> str:
        point = bounds.point
        if point.equations or len(point.weights) <= 4:
            return point.place
        return "on a kink" if point.on_kink else f"sharpness {show(point.sharpness)}"

    header = ["at the minimum", "loss", *map(label, study.methods)]
    cells = [[place(bounds), show(bounds.point.loss), *map(bound_cell, bounds.results)] for bounds in rows]
    conditions = [sympy.And(*(r.valid_if for r in bounds.results if isinstance(r, Stability))) for bounds in rows]
    if all(condition == sympy.true for condition in conditions):
        return header, cells
    return [*header, "if"], [[*row, show(x) * (x != sympy.true)] for row, x in zip(cells, conditions, strict=True)]


def bound_notes(study: Study) -> list[str]:
    results = [result for bounds in study.bounds for result in bounds.results]
    methods: dict[str, dict[str, None]] = {}  # for each note, those that it concerns
    for result in results:
        for note in [result] if isinstance(result, str) else result.notes:
            methods.setdefault(note, {}).update({} if isinstance(result, str) else {result.method: None})
    notes = [f"{', '.join(names)}: {note}" if names else note for note, names in methods.items()]
    linear = all(isinstance(r, Stability) and r.stable_dt is not None and r.frozen_max_dt is None for r in results)
    return [GLOBAL if study.loss.is_quadratic and linear else LOCAL, *notes[:6]]


def verdict_sentence(result: Stability, dt: float) -> str:
    if isinstance(result, LargeStability) and not result.is_fixed and result.max_dt is not None:
        return f"Δt = {show(dt)} is {'below' if dt < result.max_dt else 'past'} it."
    alternating = result.linear is not None and result.alternates(dt)
    return f"At Δt = {show(dt)} its verdict is: {result.verdict(dt)}{', and runs alternate sides' * alternating}."


def opening(study: Study) -> list[str]:
    leading = None if study.is_large else study.leading
    asked = isinstance(study.given_dt, float)
    verdicts = [verdict_sentence(leading, study.given_dt)] if leading and asked and not leading.parameters else []
    return [study.answer, *verdicts, *scale_sentence(study)]


def update(study: Study) -> Equations:
    """Weight by weight where that is short, else the rule for the whole vector."""
    if study.loss.size * study.loss.objective.rows <= 600 and study.loss.size <= 12:
        equations = study.training.equations
        if sum(len(text(equation)) for equation in equations) <= _SHORT_UPDATE:
            return equations
    return study.training.rule


def update_title(study: Study, equations: Equations) -> str:
    uses_f = any(equation.atoms(sympy.core.function.AppliedUndef) for equation in equations)
    return f"Update by {label(study.methods[0])}{', with f = -∇U' * uses_f}"


def fixed_points_text(study: Study) -> str:
    parts = [section("Fixed points", study.points, "", paragraph(glossary(study)))]
    return "\n\n".join([*parts, *(section(finding.title, finding.text) for finding in findings(study))])


def summary(study: Study) -> str:
    equations = update(study)
    shown = [*map(text, equations[:24]), *["…"] * (len(equations) > 24)]
    parts = [
        "\n".join(map(paragraph, opening(study))),
        section("Loss", study.loss.objective, *map(paragraph, columns_sentence(study))),
        section(update_title(study, equations), *shown),
    ]
    if study.is_large:
        runs = (section(f"A run at Δt = {run.settings['dt']}", run) for run in study.tracks)
        return "\n\n".join([*parts, *runs, paragraph(TRAINED)])
    parts.append(section("Fixed points", study.points))
    if study.bounds:
        parts.append(
            section("Stable step sizes", table(*bound_cells(study, study.bounds)), *map(paragraph, bound_notes(study)))
        )
    if study.has_numbers:
        parts.append(section(f"Runs from {show(study.starts[0])}", study.comparison))
    return "\n\n".join(parts)

"""A study as one HTML page that needs nothing else, not even a network."""

import base64
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from dynamics.figures import render
from dynamics.portraits.decision import decision_boundary, has_decision_boundary
from dynamics.report.columns import columns_sentence
from dynamics.report.findings import findings, glossary
from dynamics.report.mathml import mathml
from dynamics.report.study import Study
from dynamics.report.summary import TRAINED, bound_cells, bound_notes, opening, update, update_title

MAX_DERIVED_WEIGHTS = 100


class Picture(NamedTuple):
    source: str
    caption: str


def _picture(result: Any, caption: str, **options: Any) -> Picture:
    return Picture("data:image/png;base64," + base64.b64encode(render(result, "png", **options)).decode(), caption)


def _pictures(study: Study) -> Iterator[tuple[str, Picture]]:
    line = "Above, each step's cobweb. Below, the flow: its arrows point towards the minima."
    plane = "The steps (red) beside the true flow (blue) from the same starts."
    yield "portrait", _picture(study.portrait(), line if study.loss.size == 1 else plane)
    if has_decision_boundary(study.loss):
        weights = study.leading.point if study.leading else study.comparison[0].run
        where = "at the lowest minimum" if study.leading else "at the end of the run"
        yield "decision", _picture(decision_boundary(study.loss, weights), f"The network's output {where}.")
    if study.leading and study.leading.linear and study.leading.stable_dt is not None:
        dt = study.given_dt if isinstance(study.given_dt, float) else None
        caption = "Each step multiplies the distance from the minimum by these, direction by direction."
        yield "multipliers", _picture(study.leading, caption, dt=dt)
    yield "comparison", _picture(study.comparison, "The loss along each method's run.")


def page(study: Study) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dynamics.report", "."), autoescape=True, trim_blocks=True
    )
    environment.filters["math"] = lambda expression: Markup(mathml(expression))
    shared = {"study": study, "opening": opening(study), "columns": columns_sentence(study)}
    shared |= {"update": (equations := update(study)), "update_title": update_title(study, equations)}
    if study.is_large:
        pictures = {index: _picture(run, str(run)) for index, run in enumerate(study.tracks)}
        return environment.get_template("page.html").render(shared, pictures=pictures, trained=TRAINED)
    return environment.get_template("page.html").render(
        shared,
        derivation=study.loss.derivation.sections if study.loss.size <= MAX_DERIVED_WEIGHTS else (),
        glossary=glossary(study),
        findings=findings(study),
        bounds=bound_cells(study, study.bounds),
        bound_notes=bound_notes(study),
        pictures=dict(_pictures(study)) if study.has_numbers else {},
    )

"""What a report says about the columns of a user's table."""

import csv
import io
from dataclasses import replace
from typing import Any

import numpy as np

from dynamics.curvature.spectrum import sharpness
from dynamics.report.study import Study
from dynamics.results import show
from symbolic import Loss
from symbolic.networks.backpropagation import NetworkObjective

_TELLING_GAIN = 10
_LISTED_NAMES = 12


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:_LISTED_NAMES]) + f" and {len(names) - _LISTED_NAMES:,} more" * (len(names) > _LISTED_NAMES)


def columns_sentence(study: Study) -> list[str]:
    net = study.loss.objective
    if not (study.from_table and isinstance(net, NetworkObjective)):
        return []
    return [f"Inputs: {_listed(net.data.input_names)}. Targets: {_listed(net.data.target_names)}."]


def scale_sentence(study: Study) -> list[str]:
    """Said only if the inputs' units are what makes the bound small."""
    net = study.loss.objective
    if not (study.from_table and isinstance(net, NetworkObjective)) or study.loss.parameters:
        return []
    scaled = Loss(replace(net, data=net.data.standardized()))
    raw, gentle = (sharpness(loss, study.starts[0], tol=1e-4).value for loss in (study.loss, scaled))
    if not raw > _TELLING_GAIN * gentle > 0:
        return []
    sizes = np.sqrt(np.mean(net.data.inputs.astype(float) ** 2, axis=0))
    return [
        f"The inputs' raw scales make the bound small, above all that of {net.data.input_names[sizes.argmax()]} "
        f"(about {show(sizes.max(), 3)}): with --standardize it is {float(f'{raw / gentle:.3g}'):,.0f} times as large"
        f"{' at the start' * (not study.loss.is_quadratic)}."
    ]


def weights_table(study: Study) -> bytes:
    """CSV: each weight at the lowest minimum, or else at the end of the run, with the columns that it joins."""
    if study.is_large:
        values: Any = study.tracks[0].weights
    else:
        values = study.leading.point.weights if study.leading else study.comparison[0].run.weights
    net, ends = study.loss.objective, [("", "")] * study.loss.size
    if isinstance(net, NetworkObjective):
        hidden = [[f"unit {x.number}.{i + 1}" for i in range(x.units)] for x in net.layers[:-1]]
        names = [net.data.input_names, *hidden, net.data.target_names]
        ends = [
            (source, target)
            for layer, sources, targets in zip(net.layers, names, names[1:], strict=False)
            for target in targets
            for source in [*sources, *["bias"] * layer.bias]
        ]
    file = io.StringIO()
    rows = (
        [weight, *map(_as_text, pair), value if getattr(value, "free_symbols", None) else float(value)]
        for weight, pair, value in zip(_weight_names(study.loss), ends, values, strict=True)
    )
    csv.writer(file).writerows([["weight", "from", "to", "value"], *rows])
    return file.getvalue().encode("utf-8-sig")


def _weight_names(loss: Loss) -> list[str]:
    return [str(i) for i in range(loss.size)] if loss.size > 10_000 else [weight.name for weight in loss.weights]


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * name.startswith(tuple("=+-@\t\r")) + name

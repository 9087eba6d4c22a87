"""Does it learn the gate? A minimum of the loss may get rows wrong even where one plane separates them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.algebra.separation import separating_plane
from dynamics.equilibria.local.describe import SECONDS
from dynamics.equilibria.local.exact import exact_reading, tidy
from dynamics.results import Evidence, Result, Word, show, table
from symbolic import Loss
from symbolic.formulas.names import by_name
from symbolic.formulas.numbers import exact
from symbolic.loss import Params, weight_array
from symbolic.networks.backpropagation import NetworkObjective, outputs
from symbolic.readings.arrays import ArrayOps

_TIE = 1e-9
_MAX_EXACT_ROWS = 256
_LISTED_ROWS = 32
_LISTED_INPUTS = 8


class Answer(Word):
    RIGHT = "right"
    WRONG = "wrong"
    TIED = "tied"  # the output is on the threshold


@dataclass(frozen=True, repr=False, eq=False)
class Learning(Result):
    """An output counts as true above `threshold`, midway between the targets."""

    answers: tuple[Answer, ...]
    outputs: tuple[Any, ...]
    threshold: float
    plane: tuple[sympy.Rational, ...] | None  # weights and a bias that separate the rows, if any do
    evidence: Evidence
    inputs: Any

    @property
    def learned(self) -> bool:
        """Whether every row is right."""
        return set(self.answers) == {Answer.RIGHT}

    @property
    def separable(self) -> bool:
        """Whether one plane, with a bias, could part the rows."""
        return self.plane is not None

    @property
    def score(self) -> str:
        return ", ".join(f"{self.answers.count(answer)} {answer}" for answer in Answer if answer in self.answers)

    def __str__(self) -> str:
        wide = self.inputs.shape[1] > _LISTED_INPUTS
        rows = [
            [str(number) if wide else show(tuple(x)), show(y), answer]
            for number, (x, y, answer) in enumerate(zip(self.inputs, self.outputs, self.answers, strict=True), 1)
        ]
        rows = rows if len(rows) <= _LISTED_ROWS else [row for row in rows if row[2] != Answer.RIGHT][:_LISTED_ROWS]
        verdict = f"Of the rows, {self.score}. They are {'' if self.separable else 'not '}linearly separable."
        return "\n".join([*([table(("row" if wide else "inputs", "output", "answer"), rows)] if rows else []), verdict])


def is_two_valued(loss: Loss) -> bool:
    """Whether the loss is a network's with one output whose targets are false and true."""
    net = loss.objective
    return (
        isinstance(net, NetworkObjective)
        and not net.data.expressions
        and net.data.targets.shape[1] == 1
        and len(set(net.data.targets.flat)) <= 2
    )


def learning(loss: Loss, weights: Any, *, params: Params = None) -> Learning:
    """Which rows a fixed point, a run's end or any weights get right, wrong or tied."""
    loss = loss.subs(by_name(params, loss.parameters, complete=True))
    net = loss.objective
    if not (is_two_valued(loss) and isinstance(net, NetworkObjective)):
        raise ValueError("This needs a network with one output and two target values; give such a loss.")
    data, given = net.data, getattr(weights, "weights", weights)
    w, threshold = weight_array(given, loss.size).reshape(loss.size), data.threshold
    values = list(outputs(net.layers, ArrayOps(), w, data.inputs.astype(float))[:, 0])
    sides, evidence = [0 if abs(y - threshold) <= _TIE else np.sign(y - threshold) for y in values], Evidence.NUMERICAL
    if all(isinstance(x, sympy.Expr | int) for x in given) and len(data) <= _MAX_EXACT_ROWS:
        with suppress(Undecided):
            ops, point = exact_reading(loss, [exact(x) for x in given])
            values = within(
                SECONDS, lambda: [tidy(y) for y in outputs(net.layers, ops, point, ops.array(data.inputs))[:, 0]]
            )
            sides, evidence = [sympy.sign((y - exact(threshold)).evalf(50, chop=1e-45)) for y in values], Evidence.EXACT
    truths = np.where(data.targets.astype(float)[:, 0] > threshold, 1, -1)
    answers = tuple(
        {0: Answer.TIED, 1: Answer.RIGHT, -1: Answer.WRONG}[int(side * truth)]
        for side, truth in zip(sides, truths, strict=True)
    )
    plane = separating_plane(np.pad(data.inputs, ((0, 0), (0, 1)), constant_values=1), truths)
    return Learning(answers, tuple(values), threshold, plane, evidence, data.inputs)

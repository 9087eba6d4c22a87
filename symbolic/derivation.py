"""The derivation of the flow as a person would write it, taken from the chain rule that runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from symbolic.formulas.names import name_of, symbols_by_name
from symbolic.formulas.objective import FormulaObjective
from symbolic.formulas.printing import Typeset, aligned, aligned_equation, text
from symbolic.networks.backpropagation import NetworkObjective
from symbolic.networks.elementwise import Elementwise
from symbolic.readings.expressions import ExpressionOps
from symbolic.readings.ops import Value
from symbolic.readings.trees import vector

# The flow is written out over the data only while it stays readable.
MAX_WRITTEN_TERMS = 1_000
MAX_WRITTEN_LENGTH = 300


class Section(NamedTuple):
    title: str
    equations: tuple[sympy.Eq, ...]


@dataclass(frozen=True)
class Derivation(Typeset):
    """Titled groups of equations. `str()` gives text and `.latex` an `align*` environment."""

    sections: tuple[Section, ...]

    def __getitem__(self, title: str) -> tuple[sympy.Eq, ...]:
        """The equations of the first section whose title starts so."""
        for section in self.sections:
            if section.title.startswith(title):
                return section.equations
        raise KeyError(title)

    def only(self, *titles: str) -> "Derivation":
        """The sections whose titles start with one of these."""
        for title in titles:
            if not any(section.title.startswith(title) for section in self.sections):
                known = "; ".join(section.title for section in self.sections)
                raise ValueError(f"No section's title starts with {title!r}; the titles are: {known}.")
        return Derivation(tuple(section for section in self.sections if section.title.startswith(titles)))

    @property
    def latex(self) -> str:
        lines = []
        for title, equations in self.sections:
            lines += [rf"&\textbf{{{title}}}", *map(aligned_equation, equations)]
        return aligned(lines)

    def __repr__(self) -> str:
        return "\n\n".join("\n  ".join([title, *map(text, equations)]) for title, equations in self.sections)


class Mean(sympy.Function):  # type: ignore[misc]
    """The mean over the samples."""

    def _sympystr(self, printer: Value) -> str:
        return f"mean({printer.doprint(self.args[0])})"

    def _latex(self, printer: Value) -> str:
        return rf"\left\langle {printer.doprint(self.args[0])} \right\rangle"


class Kronecker(sympy.Function):  # type: ignore[misc]
    """The Kronecker product of two columns."""

    def _sympystr(self, printer: Value) -> str:
        return " ⊗ ".join(map(printer.doprint, self.args))

    def _latex(self, printer: Value) -> str:
        return r" \otimes ".join(map(printer.doprint, self.args))


class Column(sympy.Function):  # type: ignore[misc]
    """A column of entries that SymPy leaves as it is."""

    def _sympystr(self, printer: Value) -> str:
        return f"[{', '.join(map(printer.doprint, self.args))}]"

    def _latex(self, printer: Value) -> str:
        return str(printer.doprint(sympy.Matrix(self.args)))


def _equation(left: sympy.Expr, right: sympy.Expr) -> sympy.Eq:
    return sympy.Eq(left, right, evaluate=False)


def _rate(weights: sympy.Expr) -> sympy.Expr:
    return sympy.Derivative(weights, sympy.Dummy("t"), evaluate=False)


def _rates(weights: Value, flow: Value) -> tuple[sympy.Eq, ...]:
    return tuple(_equation(_rate(w), rate) for w, rate in zip(weights, flow, strict=True))


def derive(objective: NetworkObjective | FormulaObjective, flow: Callable[[], sympy.Matrix]) -> Derivation:
    if isinstance(objective, FormulaObjective):
        loss = Section("Loss", (_equation(sympy.Dummy("U"), objective.expression),))
        return Derivation((loss, Section("Flow", _rates(objective.weights, flow()))))
    sections = _NetworkDerivation(objective).sections()
    if objective.rows * objective.size <= MAX_WRITTEN_TERMS and len(objective.layers) <= 2:
        written = _rates(objective.weights, flow())
        if all(len(text(equation)) <= MAX_WRITTEN_LENGTH for equation in written):
            sections.append(Section("Flow on these data", written))
    return Derivation(tuple(sections))


class _NetworkDerivation:
    """Runs the chain rule on one symbolic sample, naming each intermediate as it appears."""

    def __init__(self, objective: NetworkObjective) -> None:
        self.objective = objective
        self.ops = ExpressionOps(symbols_by_name(objective.symbols))
        self.noted: dict[tuple[str, int], tuple[sympy.Eq, ...]] = {}

    def symbol(self, name: str) -> sympy.Symbol:
        """A symbol whose name no parameter has."""
        while name_of(name) in self.ops.params:
            name += "'"
        return sympy.Symbol(name, real=True)

    def note(self, letter: str, layer: int, value: Value) -> Value:
        stem = "r" if letter == "r" else f"{letter}{layer}_"
        names = vector(self.symbol(f"{stem}{unit + 1}") for unit in range(value.size))
        self.noted[letter, layer] = tuple(map(_equation, names, value[0]))
        return names[None]

    def names(self, letter: str, layer: int) -> list[sympy.Symbol]:
        return [equation.lhs for equation in self.noted[letter, layer]]

    def penalty(self, w: Value, pick: Callable[[Elementwise], sympy.Expr]) -> Value:
        penalty = self.objective.penalty
        return penalty.read(self.ops, [pick(penalty)], w)[0] if penalty else 0 * w

    def sections(self) -> list[Section]:
        objective, layers = self.objective, self.objective.layers
        w = vector(objective.weights)
        inputs = [self.symbol(f"x{i + 1}") for i in range(layers[0].inputs)]
        targets = [self.symbol(f"y{i + 1}") for i in range(layers[-1].units)]
        row = vector(inputs + targets)[None]
        cost = objective.total_cost(self.ops, w, row, self.note)
        slopes = objective.total_slope(self.ops, w, row, self.note)
        pull = self.penalty(w, lambda penalty: penalty.slope)
        total = Mean(cost) + self.penalty(w, lambda penalty: penalty.formula).sum()
        products = []
        for layer in layers:
            before = inputs if layer.number == 1 else self.names("a", layer.number - 1)
            product = Kronecker(Column(*self.names("delta", layer.number)), Column(*before, *[1] * layer.bias))
            own = slice(layer.offset, layer.offset + layer.size)
            rate = -Mean(product) - (Column(*pull[own]) if objective.penalty else 0)
            products.append(_equation(_rate(Column(*w[own])), rate))
        where = "logits" if objective.cost.fused else "outputs"
        return [
            *(
                Section(
                    f"Forward pass, layer {n}" + " (inputs x, targets y)" * (n == 1),
                    self.noted["z", n] + self.noted.get(("a", n), ()),
                )
                for n in range(1, len(layers) + 1)
            ),
            Section(f"Residual: the cost's slope in the {where}", self.noted["r", len(layers)]),
            Section("Loss, with the mean over the samples", (_equation(self.symbol("U"), total),)),
            *(Section(f"Backward pass, layer {n}", self.noted["delta", n]) for n in range(len(layers), 0, -1)),
            Section("Flow for one sample", _rates(w, -slopes - pull)),
            Section("Flow for the batch", _rates(w, -vector(map(Mean, slopes)) - pull)),
            Section("Vectorised, layer by layer", tuple(products)),
        ]

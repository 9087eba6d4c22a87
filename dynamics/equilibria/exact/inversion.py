"""Exact fixed points behind an invertible function, such as w = -atanh(9/10)."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from dynamics.algebra import cells
from dynamics.algebra.budget import Undecided
from dynamics.algebra.ideals import Piece, Polynomial, real_solutions, split
from dynamics.algebra.separation import separating_plane
from dynamics.equilibria.exact.parametric import closed_solutions
from dynamics.equilibria.local.exact import exact_point, tidy
from dynamics.equilibria.points import FixedPoint
from symbolic import Loss
from symbolic.formulas.functions import plain
from symbolic.formulas.names import real_twins
from symbolic.formulas.numbers import exact
from symbolic.networks.backpropagation import NetworkObjective
from symbolic.networks.elementwise import X
from symbolic.networks.layers import Layer


def is_one_invertible_layer(loss: Loss) -> bool:
    net = loss.objective
    if not isinstance(net, NetworkObjective) or len(net.layers) > 1 or net.penalty or not net.cost.pulls_to_target:
        return False
    return net.layers[0].activation.inverse is not None


def fitted_points(loss: Loss) -> list[FixedPoint]:
    """The weights at which one increasing layer fits every row.

    They are its only fixed points: at any other w, each row's pull has a component towards them.
    """
    net = loss.objective
    assert isinstance(net, NetworkObjective)
    layer, table = net.layers[0], np.frompyfunc(exact, 1, 1)(net.data.table)
    inputs, targets = np.hsplit(table, [layer.inputs])
    scale = layer.activation.formula.as_independent(X, as_Add=False)[0] if net.cost.fused else 1
    wanted = [layer.activation.inverse.xreplace({X: scale * target}) for target in targets.flat]
    if any(value.is_number and not value.is_real for value in wanted):
        if _is_pulled_outwards(layer, inputs, scale * targets):
            return []
        raise Undecided("a target is out of the activation's range")
    sums = layer.sums(np.array(loss.weights, dtype=object), inputs)
    matrix = sympy.Matrix(list(sums.flat)).jacobian(loss.weights)
    inverse = matrix.pinv()
    point = [sympy.expand(value) for value in inverse * sympy.Matrix(wanted)]
    if any(sympy.simplify(miss) != 0 for miss in matrix * sympy.Matrix(point) - sympy.Matrix(wanted)):
        raise Undecided("no weights fit every row")
    found = exact_point(loss, point)
    _, independent = matrix.T.rref()
    if len(independent) == loss.size:
        return [found]
    equations = tuple(sums.flat[row] - wanted[row] for row in independent)
    return [replace(found, dimension=loss.size - len(independent), equations=equations)]


def _is_pulled_outwards(layer: Layer, inputs: Any, targets: Any) -> bool:
    """Whether every target is out of reach and a plane separates a unit's rows: along it the loss always falls."""
    if any(value.free_symbols for value in (*inputs.flat, *targets.flat, *layer.activation.parameters)):
        return False
    low, high = (sympy.limit(plain(layer.activation.formula), X, end) for end in (-sympy.oo, sympy.oo))
    rows = np.pad(inputs, ((0, 0), (0, int(layer.bias))), constant_values=1)
    sides = [[int(bool(target >= high)) - int(bool(target <= low)) for target in column] for column in targets.T]
    return any(all(column) and separating_plane(rows, column) for column in sides)


def substituted_points(loss: Loss) -> list[FixedPoint]:
    """Fixed points of a loss whose flow is rational in one tanh, exponential or plain weight for each weight.

    With parameters, complete but for special values of them.
    """
    flow, atoms = _in_atoms(loss)
    arguments = sympy.Matrix([atom.args[0] if atom.args else atom for atom in atoms.values()])
    matrix = arguments.jacobian(loss.weights)
    if matrix.has(*loss.weights) or not matrix.is_square or matrix.det() == 0:
        raise Undecided("no change of variables makes it a polynomial")
    numbers = (sympy.QQ.frac_field(*loss.parameters), sympy.lex) if loss.parameters else (sympy.QQ, sympy.grevlex)
    ring = sympy.ring(list(atoms), *numbers)[0]
    try:
        fractions = [[ring(part) for part in sympy.fraction(sympy.cancel(rate))] for rate in matrix.T.solve(flow)]
    except ValueError:
        raise Undecided("no change of variables makes it a polynomial") from None
    kinds = [atom.func for atom in atoms.values()]
    ends = [
        u + end
        for u, kind in zip(ring.gens, kinds, strict=True)
        for end in {sympy.tanh: (-1, 1), sympy.exp: (0, 1)}.get(kind, ())
    ]
    inverses = [{sympy.tanh: sympy.atanh, sympy.exp: sympy.log}.get(kind, sympy.Id) for kind in kinds]
    offsets = arguments.xreplace(dict.fromkeys(loss.weights, sympy.S.Zero))
    points = set()
    for piece in split(ring, [top for top, _ in fractions], never_zero=ends):
        if piece.free:
            raise Undecided("its fixed points are not isolated")
        for solution in _solutions(piece, [bottom for _, bottom in fractions], bool(loss.parameters)):
            values = [inverse(u) for u, inverse in zip(solution, inverses, strict=True)]
            if all(x.free_symbols or x.evalf().is_real for x in values):
                points.add(tuple(matrix.solve(sympy.Matrix(values) - offsets)))
    if any(sympy.Tuple(*point).has(sympy.CRootOf) for point in points):
        raise Undecided("its fixed points have no short closed form")
    if loss.parameters:
        return list(filter(None, (_where_defined(loss, point) for point in points)))
    for angle, point in itertools.product(loss.expr.atoms(sympy.atan2), points):
        y, x = (part.xreplace(dict(zip(loss.weights, point, strict=True))) for part in angle.args)
        if not (y.is_nonzero or x.is_positive):
            raise Undecided("the loss jumps at a point where its slopes vanish")
    found = [exact_point(loss, point) for point in points if np.isfinite(loss.value(np.array(point, dtype=float)))]
    return [replace(point, dimension=0) for point in found]


def _solutions(piece: Piece, denominators: list[Polynomial], symbolic: bool) -> list[list[sympy.Expr]]:
    """The real points of a finite piece at which no denominator is zero."""
    if not symbolic:
        solutions = (s for s in real_solutions(piece) if all(map(s.element, denominators)))
        return [[solution.exact(u) for u in piece.ring.gens] for solution in solutions]
    if not all(map(piece.reduce, denominators)):
        return []
    if not all(Piece.of(piece.ring, [*piece.basis, bottom]).is_empty for bottom in denominators):
        raise Undecided("some of its fixed points may be poles")
    return closed_solutions(piece)


def _where_defined(loss: Loss, point: Sequence[sympy.Expr]) -> FixedPoint | None:
    """The point, under the condition that it and the loss there are real; None if they never are."""
    smooth = (sympy.exp, sympy.tanh, sympy.atan, sympy.log)
    powers = loss.expr.atoms(sympy.Pow)
    if not all(isinstance(f, smooth) for f in loss.expr.atoms(sympy.Function)) or any(
        not power.exp.is_Integer and power.free_symbols for power in powers
    ):
        raise Undecided("it is not known where the loss is defined")
    at, parts = dict(zip(loss.weights, point, strict=True)), sympy.Tuple(*point)
    bottoms = [tidy(power.base.xreplace(at)) for power in powers if power.exp.is_negative]
    insides = [tidy(log.args[0].xreplace(at)) for log in loss.expr.atoms(sympy.log)]
    positive = [
        *insides,
        *(log.args[0] for log in parts.atoms(sympy.log)),
        *(1 - f.args[0] ** 2 for f in parts.atoms(sympy.atanh)),
        *(power.base for power in parts.atoms(sympy.Pow) if power.exp.is_Rational and power.exp.q % 2 == 0),
    ]
    twins = real_twins(sympy.Tuple(*positive).free_symbols)
    # A square root is real only where its radicand is positive, so there its sign is known.
    roots = {root: sympy.Dummy(positive=True) for root in parts.atoms(sympy.Pow) if root.exp == sympy.S.Half}
    if 0 in bottoms or any(x.xreplace(roots).xreplace(twins).is_nonpositive for x in positive):
        return None
    open_ = [x for x in positive if not x.xreplace(roots).xreplace(twins).is_positive]
    if not any(map(cells.all_positive(open_), cells.samples(open_, sorted(sympy.Tuple(*open_).free_symbols, key=str)))):
        return None
    found = exact_point(loss, point)
    return replace(found, condition=sympy.And(found.condition, *(cells.is_positive(x) for x in insides if x in open_)))


def _in_atoms(loss: Loss) -> tuple[sympy.Matrix, dict[sympy.Dummy, sympy.Expr]]:
    """The flow in new variables, and what each stands for. exp(-2x) is a power of exp(x)."""
    atoms: dict[sympy.Dummy, sympy.Expr] = {}
    replacements = {}
    functions = [f for f in loss.flow.atoms(sympy.tanh, sympy.exp) if f.free_symbols]
    for function in sorted(functions, key=lambda f: (f.args[0].as_content_primitive()[0], sympy.default_sort_key(f))):
        for variable, atom in atoms.items():
            ratio = sympy.cancel(function.args[0] / atom.args[0])
            if function.func is atom.func is sympy.exp and ratio.is_Integer:
                replacements[function] = variable**ratio
                break
        else:
            replacements[function] = variable = sympy.Dummy()
            atoms[variable] = function
        if len(atoms) > loss.size:
            raise Undecided("no change of variables makes it a polynomial")
    flow = loss.flow.xreplace(replacements)
    bare = {w: sympy.Dummy() for w in loss.weights if flow.has(w)}
    return flow.xreplace(bare), atoms | {variable: w for w, variable in bare.items()}

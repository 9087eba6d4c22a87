"""Exact fixed points behind an invertible function, such as w = -atanh(9/10)."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.algebra.ideals import real_solutions, split
from dynamics.algebra.separation import separating_plane
from dynamics.equilibria.describe import exact_point
from dynamics.equilibria.points import FixedPoint
from symbolic import Loss
from symbolic.formulas.functions import plain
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
    """Fixed points of a loss whose flow is rational in one tanh, exponential or plain weight for each weight."""
    flow, atoms = _in_atoms(loss)
    arguments = sympy.Matrix([atom.args[0] if atom.args else atom for atom in atoms.values()])
    matrix = arguments.jacobian(loss.weights)
    if matrix.free_symbols or not matrix.is_square or matrix.det() == 0:
        raise Undecided("no change of variables makes it a polynomial")
    ring = sympy.ring(list(atoms), sympy.QQ, sympy.grevlex)[0]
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
    points = set()
    for piece in split(ring, [top for top, _ in fractions], never_zero=ends):
        if piece.free:
            raise Undecided("its fixed points are not isolated")
        for solution in real_solutions(piece):
            inverses = [{sympy.tanh: sympy.atanh, sympy.exp: sympy.log}.get(kind, sympy.Id) for kind in kinds]
            values = [inverse(solution.exact(u)) for u, inverse in zip(ring.gens, inverses, strict=True)]
            if all(solution.element(bottom) for _, bottom in fractions) and all(x.evalf().is_real for x in values):
                offsets = arguments.xreplace(dict.fromkeys(loss.weights, sympy.S.Zero))
                points.add(tuple(matrix.solve(sympy.Matrix(values) - offsets)))
    if any(sympy.Tuple(*point).has(sympy.CRootOf) for point in points):
        raise Undecided("its fixed points have no short closed form")
    found = [exact_point(loss, point) for point in points if np.isfinite(loss.value(np.array(point, dtype=float)))]
    return [replace(point, dimension=0) for point in found]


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

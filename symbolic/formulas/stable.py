"""Rewrites a formula into an equal one that neither overflows nor cancels, and has slopes at its kinks."""

from functools import reduce

import sympy
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import Boolean

from symbolic.formulas import functions as f

_RECIPROCALS = {
    sympy.sec: sympy.cos,
    sympy.csc: sympy.sin,
    sympy.cot: sympy.tan,
    sympy.sech: sympy.cosh,
    sympy.csch: sympy.sinh,
    sympy.coth: sympy.tanh,
}
_STRUCTURE = (sympy.Add, sympy.Mul, sympy.Piecewise, ExprCondPair, Relational, Boolean, f.Special)


def stabilise(expression: sympy.Expr) -> sympy.Expr:
    """The form that is evaluated and differentiated. Refuses a function that no reading can evaluate."""
    rewritten = expression.doit().replace(lambda part: bool(part.args and part.free_symbols), _rewrite)
    # Last, because the rules above look for 1 + exp(x) and 1 - exp(x).
    rewritten = rewritten.replace(_is_exp_minus_one, lambda part: -part.args[0] * f.Expm1(_exponent(part)))
    return rewritten.replace(_is_power_of_sum, lambda part: f.Bracket(part.base) ** part.exp)


def _is_power_of_sum(part: sympy.Basic) -> bool:
    return bool(part.is_Pow and part.base.is_Add and part.exp.is_Integer and part.exp > 1 and part.free_symbols)


def _rewrite(part: sympy.Basic) -> sympy.Basic:
    match part:
        case sympy.Abs():
            return f.Magnitude(*part.args)
        case sympy.sign():
            return f.Sign(*part.args)
        case sympy.Heaviside():
            return f.Jump(*part.args)
        case sympy.floor():
            return f.Floor(*part.args)
        case sympy.Max() | sympy.Min():
            return _extreme(part)
        case sympy.log():
            return _logarithm(part.args[0])
        case sympy.Pow():
            return _power(part)
        case sympy.Add():
            return _complement(part)
        case sympy.Mul():
            return _cancel_exponentials(part)
    if part.func in _RECIPROCALS:
        return 1 / _RECIPROCALS[part.func](*part.args)
    if part.func in f.PRIMITIVES or isinstance(part, _STRUCTURE):
        return part
    raise ValueError(f"The function {part.func} cannot be evaluated; write it with elementary functions.")


def _extreme(part: sympy.Expr) -> sympy.Expr:
    """As in PyTorch, a tie with a number has slope 0 (ReLU) and any other tie shares its slope."""
    pick = f.Maximum if isinstance(part, sympy.Max) else f.Minimum
    arguments = sorted(part.args, key=lambda argument: bool(argument.is_number))
    return reduce(lambda a, b: pick(a, b, 0 if b.is_number else sympy.S.Half), arguments)


def _as_exponents(total: sympy.Expr) -> list[sympy.Expr] | None:
    """The logarithm of each term, if the terms are positive multiples of exponentials."""
    if not (total.is_Add and total.has(sympy.exp)):
        return None
    exponents = []
    for term in total.args:
        factors = sympy.Mul.make_args(term)
        if not all(isinstance(x, sympy.exp) or (x.is_number and x.is_positive) for x in factors):
            return None
        exponents.append(sum(x.args[0] if isinstance(x, sympy.exp) else sympy.log(x) for x in factors))
    return sorted(exponents, key=lambda exponent: not exponent.is_number)


def _logarithm(argument: sympy.Expr) -> sympy.Expr:
    if exponents := _as_exponents(argument):
        return reduce(lambda a, b: a + f.Softplus(b - a), exponents)
    if isinstance(argument, sympy.cosh):
        return f.LogCosh(*argument.args)
    pulled, rest = sympy.S.Zero, sympy.S.One
    for factor in sympy.Mul.make_args(argument):
        base, power = factor.as_base_exp()
        if isinstance(base, f.Logistic):
            pulled -= power * f.Softplus(-base.args[0])
        elif isinstance(factor, sympy.exp):
            pulled += power
        elif exponents := _as_exponents(base):
            pulled += power * _logarithm(base)
        else:
            rest *= factor
    return pulled + (f.Log1p(rest - 1) if rest.is_Add and rest.args[0] == 1 else sympy.log(rest))


def _power(part: sympy.Pow) -> sympy.Expr:
    exponents = _as_exponents(part.base)
    if exponents and len(exponents) == 2 and part.exp.is_negative:
        a, b = exponents
        return sympy.exp(a * part.exp) * f.Logistic(a - b) ** -part.exp
    return part


def _complement(part: sympy.Add) -> sympy.Expr:
    """c - c·logistic(x) is c·logistic(-x)."""
    constant, rest = part.as_coeff_Add()
    scale, function = rest.as_coeff_Mul()
    if isinstance(function, f.Logistic) and scale == -constant:
        return constant * f.Logistic(-function.args[0])
    return part


def _cancel_exponentials(part: sympy.Mul) -> sympy.Expr:
    """exp(x)·logistic(-x) is logistic(x)."""
    for factor in part.args:
        base, power = factor.as_base_exp()
        if isinstance(base, f.Logistic) and power.is_positive and sympy.exp(-base.args[0]) in part.args:
            return part / sympy.exp(-base.args[0]) / base * f.Logistic(-base.args[0])
    return part


def _is_exp_minus_one(part: sympy.Basic) -> bool:
    return bool(part.is_Add and len(part.args) == 2 and part.args[0].is_Number and _exponent(part) is not None)


def _exponent(part: sympy.Add) -> sympy.Expr | None:
    ratio = -part.args[1] / part.args[0]
    return ratio.args[0] if isinstance(ratio, sympy.exp) and ratio.free_symbols else None


def kinks_of(expression: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """Expressions that are zero wherever a stabilised formula is not smooth."""
    found = {part.kink() for part in expression.atoms(f.Special)} - {None}
    found |= {relation.lhs - relation.rhs for relation in expression.atoms(Relational)}
    return tuple(sympy.ordered(found))


def can_saturate(expression: sympy.Expr) -> bool:
    """Whether a stabilised formula's slope can round to zero where it is not zero."""
    flattening = (sympy.exp, sympy.tanh, sympy.cosh, sympy.erf, sympy.erfc, f.Logistic, f.Softplus, f.Expm1)
    return bool(expression.has(*flattening)) or any(p.exp.free_symbols for p in expression.atoms(sympy.Pow))


def has_bounded_domain(expression: sympy.Expr) -> bool:
    """Whether a stabilised formula may be undefined on a whole region: log(w) is, but 1/w and log(1 + w²) are not."""
    real = {symbol: sympy.Dummy(real=True) for symbol in expression.free_symbols}
    margins = [
        *(part.args[0] for part in expression.atoms(sympy.log)),
        *(1 + part.args[0] for part in expression.atoms(f.Log1p)),
        *(part.args[0] - 1 for part in expression.atoms(sympy.acosh)),
        *(1 - part.args[0] ** 2 for part in expression.atoms(sympy.asin, sympy.acos, sympy.atanh)),
        *(part.base for part in expression.atoms(sympy.Pow) if not part.exp.is_Integer),
    ]
    return not all(f.plain(margin).xreplace(real).is_nonnegative for margin in margins)


def is_partial(expression: sympy.Expr) -> bool:
    """Whether a stabilised formula may be undefined somewhere, as log(w) and sqrt(w) are."""
    restricted = (sympy.log, f.Log1p, sympy.asin, sympy.acos, sympy.acosh, sympy.atanh)
    return bool(expression.has(*restricted)) or any(
        not (power.base.is_positive or (power.exp.is_Integer and power.exp > 0))
        for power in expression.atoms(sympy.Pow)
    )

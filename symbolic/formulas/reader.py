"""Reads a typed formula. The text is parsed here and never executed.

sum     = product {("+" | "-") product}
product = signed {("*" | "/") signed}
signed  = ("+" | "-") signed | atom [("^" | "**") signed]
atom    = number | name | name "(" sum {"," sum} ")" | "(" sum ")"
"""

import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple, NoReturn

import sympy

from symbolic.formulas.functions import PRIMITIVES, Logistic, Softplus
from symbolic.formulas.names import name_of

MAX_LENGTH = 20_000
MAX_NESTING = 40
MAX_EXPONENT = 1_000
MAX_DIGITS = 1_000

FUNCTIONS: dict[str, Callable[..., sympy.Expr]] = {
    **{name: function for function, name in PRIMITIVES.items() if name != "pow"},
    "ln": sympy.log,
    "arctan": sympy.atan,
    "arcsin": sympy.asin,
    "arccos": sympy.acos,
    "abs": sympy.Abs,
    "sign": sympy.sign,
    "floor": sympy.floor,
    "max": sympy.Max,
    "min": sympy.Min,
    "sqrt": lambda x: sympy.sqrt(x),
    "relu": lambda x: sympy.Max(0, x),
    "logistic": lambda x: Logistic(x).plain(),
    "sigmoid": lambda x: Logistic(x).plain(),
    "softplus": lambda x: Softplus(x).plain(),
}

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_PLAIN = str.maketrans(_RAISED + "−·×÷", "0123456789--**/")
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<raised>⁻?[{_RAISED[:-1]}]+)"
    rf"|(?P<name>[^\W\d_{_RAISED}][^\W{_RAISED}]*)|(?P<operator>\*\*|[-+*/^(),−·×÷])|(?P<unknown>\S)"
)


class _Token(NamedTuple):
    kind: str
    text: str
    column: int


def read_formula(text: str) -> sympy.Expr:
    """Parse text such as `(w^2 - mu)^2 / 4`. Every name but `pi` and the functions is a real symbol."""
    if len(text) > MAX_LENGTH:
        raise ValueError(
            f"The formula has {len(text):,} characters and the limit is {MAX_LENGTH:,}; "
            "shorten it or build it in SymPy."
        )
    return _Parser(text).formula()


class _Parser:
    def __init__(self, text: str) -> None:
        found = [_Token(m.lastgroup or "", m[0].translate(_PLAIN), m.start() + 1) for m in _TOKEN.finditer(text)]
        self.ahead = [_Token("end", "", len(text) + 1), *reversed(found)]
        self.depth = 0

    def refuse(self, token: _Token, cause: str) -> NoReturn:
        place = "its end" if token.kind == "end" else f"character {token.column} ({token.text[:20]!r})"
        raise ValueError(f"Cannot read the formula at {place}: {cause}.")

    def take(self, *operators: str) -> _Token | None:
        token = self.ahead[-1]
        return self.ahead.pop() if token.kind == "operator" and token.text in operators else None

    def expect(self, closing: str) -> None:
        token = self.ahead.pop()
        if token.text == closing:
            return
        if token.kind in ("name", "number") or token.text == "(":
            self.refuse(token, "an operator is missing; write a product with *, as in 2*w")
        if token.text in ("", ")"):
            self.refuse(token, "the brackets do not match; give each ( its )")
        self.refuse(token, "this is not part of a formula; use numbers, names, functions and + - * / ^")

    def formula(self) -> sympy.Expr:
        expression = self.sum()
        self.expect("")
        return expression

    def sum(self) -> sympy.Expr:
        start, terms = self.ahead[-1], [self.product()]
        while sign := self.take("+", "-"):
            terms.append(self.product() if sign.text == "+" else -self.product())
        return self.checked(start, sympy.Add(*terms))

    def product(self) -> sympy.Expr:
        start, factors = self.ahead[-1], [self.signed()]
        while sign := self.take("*", "/"):
            factors.append(self.signed() if sign.text == "*" else self.checked(sign, 1 / self.signed()))
        return self.checked(start, sympy.Mul(*factors))

    def signed(self) -> sympy.Expr:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.refuse(self.ahead[-1], f"it nests deeper than the limit of {MAX_NESTING}; flatten it")
        if sign := self.take("+", "-"):
            result = self.signed() if sign.text == "+" else -self.signed()
        else:
            result = self.atom()
            if self.ahead[-1].kind == "raised":
                token = self.ahead.pop()
                result = self.power(token, result, self.number(token))
            elif caret := self.take("^", "**"):
                result = self.power(caret, result, self.signed())
        self.depth -= 1
        return result

    def power(self, token: _Token, base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
        if base.is_Symbol and base.name == "e" and not exponent.is_number:
            self.refuse(token, "e is an ordinary name here; write exp(x) for the exponential")
        if exponent.is_number and abs(exponent) > MAX_EXPONENT:
            self.refuse(token, f"the exponent is past the limit of {MAX_EXPONENT:,}; use a smaller one")
        return self.checked(token, base**exponent)

    def number(self, token: _Token) -> sympy.Expr:
        _, _, scale = token.text.lower().partition("e")
        if len(token.text) > MAX_DIGITS or (scale and abs(int(scale)) > MAX_DIGITS):
            self.refuse(token, f"the number is past the limit of {MAX_DIGITS:,} digits; rescale it")
        return self.checked(token, sympy.Rational(*Decimal(token.text).as_integer_ratio()))

    def atom(self) -> sympy.Expr:
        token = self.ahead.pop()
        if token.kind == "number":
            return self.number(token)
        if token.text == "(":
            inner = self.sum()
            self.expect(")")
            return inner
        if token.kind != "name":
            self.refuse(token, "a number, a name or a bracket must come here, as in (w - 1)^2 or abs(w)")
        if self.take("("):
            return self.call(token)
        if token.text in FUNCTIONS:
            self.refuse(token, f"this function needs brackets, as in {token.text}(w)")
        return sympy.pi if name_of(token.text) == "pi" else sympy.Symbol(token.text, real=True)

    def call(self, name: _Token) -> sympy.Expr:
        if name.text.lower() not in FUNCTIONS:
            self.refuse(name, f"no such function; write a product with *, or use {', '.join(sorted(FUNCTIONS))}")
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        self.expect(")")
        try:
            result = FUNCTIONS[name.text.lower()](*arguments)
        except TypeError:
            self.refuse(name, f"this function does not take {len(arguments)} arguments; check the commas")
        return self.checked(name, result)

    def checked(self, token: _Token, value: sympy.Expr) -> sympy.Expr:
        """Refuse at once what would grow without limit, or is no real number."""
        if value.has(sympy.zoo, sympy.nan, sympy.oo, -sympy.oo, sympy.I) or (
            value.is_number and not value.evalf().is_real
        ):
            self.refuse(token, "this is not a real number; check for a division by 0 or a negative root or log")
        scale = value.as_coeff_Mul(rational=True)[0]
        if max(abs(scale.p), scale.q) > 10**MAX_DIGITS or (value.is_number and abs(value.evalf()) > sys.float_info.max):
            self.refuse(token, f"a number here is past the limit of 1e308 or {MAX_DIGITS:,} digits; rescale it")
        if value.is_Pow and value.exp.is_number and abs(value.exp) > MAX_EXPONENT:
            self.refuse(token, f"the exponent is past the limit of {MAX_EXPONENT:,}; use a smaller one")
        return value

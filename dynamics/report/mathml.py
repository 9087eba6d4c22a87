"""Formulas as MathML, which browsers typeset without any script or download."""

import html
from typing import Any

import sympy
from sympy.printing.mathml import MathMLPresentationPrinter

from symbolic.formulas.printing import indices


class _Printer(MathMLPresentationPrinter):  # type: ignore[misc]
    def element(self, tag: str, *children: Any) -> Any:
        node = self.dom.createElement(tag)
        for child in children:
            node.appendChild(self.dom.createTextNode(child) if isinstance(child, str) else child)
        return node

    def between(self, opening: str, inner: Any, closing: str) -> Any:
        return self.element("mrow", self.element("mo", opening), inner, self.element("mo", closing))

    def _print_Symbol(self, symbol: sympy.Symbol, style: str = "plain") -> Any:
        element = self.element
        if symbol.name == "dt":
            return element("mi", "Δt")
        if symbol.name.endswith("_next"):
            stem = self._print_Symbol(sympy.Symbol(symbol.name.removesuffix("_next")))
            return element("msup", element("mrow", stem), element("mtext", "next"))
        if parts := indices(symbol):
            letter = super()._print_Symbol(sympy.Symbol(parts[0]))
            return element("msubsup", letter, element("mn", ",".join(parts[2])), element("mn", f"({parts[1]})"))
        if symbol.name.isidentifier():
            return super()._print_Symbol(symbol)
        return element("mi", html.escape(symbol.name))  # SymPy's printer writes text unescaped

    _print_Dummy = _print_Symbol

    def _print_Float(self, number: sympy.Float) -> Any:
        return self.element("mn", f"{float(number):.6g}")

    def _print_Derivative(self, derivative: sympy.Derivative) -> Any:
        d, subject = self.element("mi", "d"), self._print(derivative.expr)
        below = self.element("mrow", self.element("mi", "d"), self.element("mi", "t"))
        if derivative.expr.is_Symbol:
            return self.element("mfrac", self.element("mrow", d, subject), below)
        return self.element("mrow", self.element("mfrac", d, below), subject)

    def _print_Mean(self, mean: sympy.Expr) -> Any:
        return self.element("mrow", self.element("mi", "mean"), self.between("(", self._print(mean.args[0]), ")"))

    def _print_Kronecker(self, product: sympy.Expr) -> Any:
        left, right = map(self._print, product.args)
        return self.element("mrow", left, self.element("mo", "⊗"), right)

    def _print_Column(self, column: sympy.Expr) -> Any:
        rows = (self.element("mtr", self.element("mtd", self._print(entry))) for entry in column.args)
        table = self.element("mtable", *rows)
        table.setAttribute("class", "column")
        return table

    def _print_Heaviside(self, step: sympy.Heaviside) -> Any:
        relation = sympy.Ge if step.args[1] == 1 else sympy.Gt
        return self.between("[", self._print(relation(step.args[0], 0, evaluate=False)), "]")


def mathml(expression: Any) -> str:
    markup = _Printer().doprint(expression).replace("<mo>-</mo>", "<mo>−</mo>")
    return f'<math displaystyle="true">{markup}</math>'

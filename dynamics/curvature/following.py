"""The top eigenvalue along a run. A warm start is quick, but can stay on one that another has overtaken."""

from collections import deque
from collections.abc import Callable

from dynamics.curvature.lanczos import Product, Ritz, largest, start_after
from symbolic.formulas.numbers import Floats

_CHECK_EVERY = 34  # measurements, counted back from the last
_REMEMBERED = 10_000_000  # weights, over the points that are kept to be measured again

Operator = Callable[[], Product]


class Overtaken(Exception):
    """An eigenvalue rose to the top unseen, too long ago to be mended."""


class Follower:
    """Measures `count` points in turn, each from the last two if `warm`. It may correct its latest `values`."""

    def __init__(self, size: int, count: int, tol: float, warm: bool) -> None:
        self.size, self.count, self.tol, self.warm = size, count, tol, warm
        self.values: list[float] = []
        self.residuals: list[float] = []
        self.products = 0
        self._earlier: list[Ritz] = []
        self._operators: deque[Operator] = deque(maxlen=max(2, min(2 * _CHECK_EVERY, _REMEMBERED // size)))

    def measure(self, operator: Operator) -> None:
        start = start_after(self._earlier, self.tol) if self.warm and self._earlier else None
        found = self._solve(operator, start)
        if start is not None:
            if (self.count - len(self.values) - 1) % _CHECK_EVERY == 0:
                cold = self._solve(operator, None)
                found = cold if self._exceeds(cold, found.values[0]) else found
            if abs(found.vectors[0] @ self._earlier[-1].vectors[0]) < 0.5:
                self._look_back(found)
        self.values.append(found.values[0])
        self.residuals.append(found.residuals[0])
        self._earlier = [*self._earlier[-1:], found]
        self._operators.append(operator)

    def _look_back(self, found: Ritz) -> None:
        """The top direction has changed: follow the new one back for as long as it was on top already."""
        for back, operator in enumerate(reversed(self._operators), 1):
            found = self._solve(operator, found.vectors[0])
            if not self._exceeds(found, self.values[-back]):
                return
            self.values[-back], self.residuals[-back] = found.values[0], found.residuals[0]
        if len(self._operators) < len(self.values):
            raise Overtaken

    def _exceeds(self, found: Ritz, value: float) -> bool:
        return bool(found.values[0] > value + 2 * self.tol * abs(value))

    def _solve(self, operator: Operator, start: Floats | None) -> Ritz:
        found = largest(operator(), self.size, 1, self.tol, start)
        self.products += found.products
        return found

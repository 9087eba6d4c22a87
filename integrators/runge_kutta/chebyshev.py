"""Runge-Kutta-Chebyshev: extra stages buy stability in place of order."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import sympy

from integrators.contract import NONNEGATIVE, Setting
from integrators.runge_kutta.stages import TableauMethod
from integrators.runge_kutta.tableau import MAX_STAGES, Tableau, coefficient


@dataclass(frozen=True)
class RKC(TableauMethod):
    """First order, and stable for Δt·λ up to about (2 - 4·damping/3)·stages².

    Its stability function is T(w₀ + w₁z)/T(w₀) for the Chebyshev polynomial T, with
    w₀ = 1 + damping/stages² and w₁ = T(w₀)/T′(w₀). Damping keeps the multiplier clear of ±1.
    """

    stages: int
    damping: Setting = 0.05

    ranges: ClassVar = {"damping": NONNEGATIVE}

    def __post_init__(self) -> None:
        if self.stages not in range(1, MAX_STAGES + 1):
            raise ValueError(f"RKC has stages={self.stages!r}; give a whole number from 1 to {MAX_STAGES}.")
        super().__post_init__()

    @cached_property
    def tableau(self) -> Tableau:  # type: ignore[override]
        count = int(self.stages)
        w0 = 1 + coefficient(self.damping) / count**2
        t = [sympy.chebyshevt_poly(degree, w0) for degree in range(count + 1)]
        w1 = t[count] / (count * sympy.chebyshevu_poly(count - 1, w0))
        rows = [[], [w1 / w0]]
        for j in range(2, count + 1):  # the three-term recurrence of T, applied to the stages
            earlier = zip(rows[j - 1], [*rows[j - 2], 0], strict=True)
            mixed = [(2 * w0 * t[j - 1] * a - t[j - 2] * b) / t[j] for a, b in earlier]
            rows.append([sympy.cancel(entry) for entry in (*mixed, 2 * w1 * t[j - 1] / t[j])])
        return Tableau(rows[:-1], rows[-1])

"""Figures of stability."""

from typing import Any

import numpy as np
import sympy
from matplotlib.axes import Axes

from dynamics.bounds.record import Stability
from dynamics.bounds.regions import StabilityMap, StabilityRegion
from dynamics.figures.style import BLUE, GREY, RED, SKY, finish
from dynamics.results import show


def unit_circle(result: Stability, ax: Axes, dt: Any = None) -> None:
    """The multipliers at one step size, over their paths as the step grows past the bound."""
    bound = None if result.max_dt in (None, sympy.oo) or result.parameters else float(result.max_dt)
    dt = (bound * 0.75 if bound else 1.0) if dt is None else dt
    now, top = result.multipliers_at(dt), max(1.1 * (bound or 0), float(dt) * (1 if bound else 4))
    disc(ax)
    count = max(10, min(120, 3_000 // len(now)))
    paths = np.concatenate(
        [result.multipliers_at(float(f"{step:.6g}"), neutral=False) for step in np.linspace(0, top, count + 1)[1:]]
    )
    ax.plot(paths.real, paths.imag, ".", color=GREY, ms=2.5, label=f"Δt from 0 to {top:.3g}")
    multipliers(ax, result.multipliers_at(dt, neutral=False), result.neutral, f"multipliers at\nΔt = {float(dt):.4g}")
    reach = 1.1 * np.clip(abs(now[np.isfinite(now)]).max(initial=0), 1.25, 10)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    finish(ax, f"Multipliers of {result.method}: {result.verdict(dt)}", "real part", "imaginary part")


def disc(ax: Axes) -> None:
    angles = np.linspace(0, 2 * np.pi, 200)
    ax.fill(np.cos(angles), np.sin(angles), color=SKY, alpha=0.2, lw=0, label="stable: inside\nthe unit circle")
    ax.plot(np.cos(angles), np.sin(angles), color=BLUE, lw=1)


def multipliers(ax: Axes, across: Any, neutral: int, label: str) -> None:
    ax.plot(across.real, across.imag, "o", color=RED, mec="black", ms=8, label=label)
    if neutral:
        ax.plot(1, 0, "D", mfc="white", mec="black", ms=6, label=f"{neutral} neutral")


def region(result: StabilityRegion, ax: Axes) -> None:
    radius = np.minimum(result.radius, 10)
    ax.contourf(result.real, result.imaginary, radius, levels=[0, 1], colors=[SKY], alpha=0.35)
    ax.contour(result.real, result.imaginary, radius, levels=[1], colors=BLUE, linewidths=1.2)
    ax.fill([], [], color=SKY, alpha=0.35, label="stable")
    ax.axhline(0, color=GREY, lw=0.6)
    ax.axvline(0, color=GREY, lw=0.6)
    ax.plot(
        result.spectrum,
        0 * result.spectrum,
        "o",
        color=RED,
        mec="black",
        label=f"the Hessian's λ,\nat Δt = {show(result.dt)}",
    )
    ax.set_aspect("equal")
    finish(ax, f"Stability region of {result.method}", "real part of z = −Δt·λ", "imaginary part of z")


def rate_map(result: StabilityMap, ax: Axes) -> None:
    extent = (result.values[0], result.values[-1], 0, result.dt[-1])
    stable = np.ma.masked_greater_equal(result.radius, 1)
    least = min(np.floor(10 * np.nanmin(result.radius, initial=1)) / 10, 0.9)
    image = ax.imshow(stable, origin="lower", extent=extent, aspect="auto", cmap="viridis_r", vmin=least, vmax=1)
    if stable.count() and stable.count() < stable.size:
        ax.contour(result.values, result.dt, np.minimum(result.radius, 10), levels=[1], colors=RED, linewidths=1.5)
    ax.figure.colorbar(image, ax=ax, label="largest multiplier (smaller is faster; white is unstable)")
    finish(ax, f"Where {result.method} is stable", result.name, "Δt")

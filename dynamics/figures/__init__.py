"""Draws any result with Matplotlib."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dynamics.bounds.record import Stability
from dynamics.bounds.regions import StabilityMap, StabilityRegion
from dynamics.curvature.spectrum import Eigenpairs, SpectralDensity
from dynamics.curvature.tracking import Track
from dynamics.equilibria.points import FixedPoints
from dynamics.figures import bounds, curvature, decision, maps, orbits, portraits, runs
from dynamics.maps.attraction import Basins
from dynamics.maps.trainable import LargestStep, TrainabilityMap
from dynamics.orbits.branches import Continuation
from dynamics.orbits.classification import Classification
from dynamics.orbits.diagrams import OrbitDiagram
from dynamics.orbits.exponents import Lyapunov
from dynamics.orbits.modified import ModifiedFlow
from dynamics.orbits.periodic import PeriodicOrbits
from dynamics.portraits.decision import DecisionBoundary
from dynamics.portraits.phase import PhaseLine, PhasePlane
from dynamics.runs.comparison import Comparison
from dynamics.runs.efficiency import WorkPrecision
from dynamics.runs.many import Sweep
from dynamics.runs.single import Run

SIZE = (7.6, 5.0)

_DRAWINGS: dict[type, Callable[..., None]] = {
    PhaseLine: portraits.portrait,
    PhasePlane: portraits.portrait,
    DecisionBoundary: decision.boundary,
    FixedPoints: portraits.levels,
    Stability: bounds.unit_circle,
    StabilityRegion: bounds.region,
    StabilityMap: bounds.rate_map,
    Run: runs.loss_curve,
    Sweep: runs.final_losses,
    Comparison: runs.comparison,
    WorkPrecision: runs.work_precision,
    Classification: orbits.classes,
    Lyapunov: orbits.exponents,
    PeriodicOrbits: orbits.cycles,
    OrbitDiagram: orbits.diagram,
    Continuation: orbits.branches,
    ModifiedFlow: orbits.modified,
    Basins: maps.basins,
    TrainabilityMap: maps.trainability,
    LargestStep: maps.largest_step,
    Eigenpairs: curvature.eigenvalues,
    SpectralDensity: curvature.density,
    Track: curvature.edge,
}


def plot(result: Any, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw a result, on new axes unless `ax` is given, and return the axes. It never calls `show`.

    A `Stability` takes `dt=`: the step size whose multipliers are marked.
    """
    draw = next((draw for kind, draw in _DRAWINGS.items() if isinstance(result, kind)), None)
    if draw is None:
        raise ValueError(f"There is no figure of a {type(result).__name__}; pass the result of an analysis.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="compressed").add_subplot()
    draw(result, ax, **options)
    return ax


def render(result: Any, format: str, **options: Any) -> bytes:
    """The figure as the contents of a file, made without a window."""
    figure, contents = Figure(figsize=SIZE, layout="compressed"), BytesIO()
    plot(result, figure.add_subplot(), **options)
    figure.savefig(contents, format=format, dpi=150, bbox_inches="tight")
    return contents.getvalue()

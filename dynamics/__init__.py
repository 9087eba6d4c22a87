"""What happens when a loss is trained: fixed points, step-size bounds, runs and their figures.

Names load on first use, so that the command starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "Cyclic": "batches",
    "Random": "batches",
    "Shuffled": "batches",
    "Training": "training",
    "Evidence": "results",
    "dt": "results",
    "Kind": "equilibria.points",
    "fixed_points": "equilibria.routes",
    "manifold": "equilibria.features.manifolds",
    "escapes": "equilibria.features.infinity",
    "conserved": "equilibria.features.invariants",
    "learning": "equilibria.features.answers",
    "linear_region": "equilibria.features.regions",
    "solution_regions": "equilibria.features.regions",
    "safe_step": "equilibria.certified.curvature",
    "Verdict": "bounds.verdicts",
    "stability": "bounds.analysis",
    "Outcome": "runs.outcomes",
    "simulate": "runs.single",
    "sweep": "runs.many",
    "compare": "runs.comparison",
    "work_precision": "runs.efficiency",
    "stability_region": "bounds.regions",
    "stability_map": "bounds.regions",
    "classify": "orbits.classification",
    "lyapunov": "orbits.exponents",
    "periodic_orbits": "orbits.periodic",
    "continuation": "orbits.branches",
    "orbit_diagram": "orbits.diagrams",
    "modified_flow": "orbits.modified",
    "basins": "maps.attraction",
    "grid": "maps.grids",
    "trainability": "maps.trainable",
    "largest_trainable_dt": "maps.trainable",
    "save": "storage",
    "load": "storage",
    "sharpness": "curvature.spectrum",
    "eigenpairs": "curvature.spectrum",
    "hessian_trace": "curvature.spectrum",
    "spectral_density": "curvature.spectrum",
    "local_threshold": "curvature.threshold",
    "track": "curvature.tracking",
    "phase_portrait": "portraits.phase",
    "decision_boundary": "portraits.decision",
    "plot": "figures",
    "explore": "explorer.window",
    "animate": "explorer.animation",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from dynamics.batches import Cyclic as Cyclic
    from dynamics.batches import Random as Random
    from dynamics.batches import Shuffled as Shuffled
    from dynamics.bounds.analysis import stability as stability
    from dynamics.bounds.regions import stability_map as stability_map
    from dynamics.bounds.regions import stability_region as stability_region
    from dynamics.bounds.verdicts import Verdict as Verdict
    from dynamics.curvature.spectrum import eigenpairs as eigenpairs
    from dynamics.curvature.spectrum import hessian_trace as hessian_trace
    from dynamics.curvature.spectrum import sharpness as sharpness
    from dynamics.curvature.spectrum import spectral_density as spectral_density
    from dynamics.curvature.threshold import local_threshold as local_threshold
    from dynamics.curvature.tracking import track as track
    from dynamics.equilibria.certified.curvature import safe_step as safe_step
    from dynamics.equilibria.features.answers import learning as learning
    from dynamics.equilibria.features.infinity import escapes as escapes
    from dynamics.equilibria.features.invariants import conserved as conserved
    from dynamics.equilibria.features.manifolds import manifold as manifold
    from dynamics.equilibria.features.regions import linear_region as linear_region
    from dynamics.equilibria.features.regions import solution_regions as solution_regions
    from dynamics.equilibria.points import Kind as Kind
    from dynamics.equilibria.routes import fixed_points as fixed_points
    from dynamics.explorer.animation import animate as animate
    from dynamics.explorer.window import explore as explore
    from dynamics.figures import plot as plot
    from dynamics.maps.attraction import basins as basins
    from dynamics.maps.grids import grid as grid
    from dynamics.maps.trainable import largest_trainable_dt as largest_trainable_dt
    from dynamics.maps.trainable import trainability as trainability
    from dynamics.orbits.branches import continuation as continuation
    from dynamics.orbits.classification import classify as classify
    from dynamics.orbits.diagrams import orbit_diagram as orbit_diagram
    from dynamics.orbits.exponents import lyapunov as lyapunov
    from dynamics.orbits.modified import modified_flow as modified_flow
    from dynamics.orbits.periodic import periodic_orbits as periodic_orbits
    from dynamics.portraits.decision import decision_boundary as decision_boundary
    from dynamics.portraits.phase import phase_portrait as phase_portrait
    from dynamics.results import Evidence as Evidence
    from dynamics.results import dt as dt
    from dynamics.runs.comparison import compare as compare
    from dynamics.runs.efficiency import work_precision as work_precision
    from dynamics.runs.many import sweep as sweep
    from dynamics.runs.outcomes import Outcome as Outcome
    from dynamics.runs.single import simulate as simulate
    from dynamics.storage import load as load
    from dynamics.storage import save as save
    from dynamics.training import Training as Training


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dynamics' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"dynamics.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

"""The subcommands that measure curvature without forming the Hessian."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from dynamics.cli.options import FigureFile, Json, Problem, one_method, option, study_of, subcommand
from dynamics.cli.output import Output, finish

app = typer.Typer()


@app.command()
@subcommand
def sharpness(
    problem: Problem,
    top: Annotated[int, option("How many of the largest eigenvalues (default 1).", "K")] = 1,
    bottom: Annotated[int | None, option("The smallest K in their place.", "K")] = None,
    density: Annotated[bool, option("The spectral density in their place.", None, "--density")] = False,
    figure: FigureFile = None,
    json: Json = False,
) -> str:
    """The Hessian's extreme eigenvalues at the start."""

    def analysis(dynamics: Any) -> Any:
        study = study_of(problem)
        if density:
            return dynamics.spectral_density(study.loss, study.starts[0], seed=study.seed)
        return dynamics.eigenpairs(
            study.loss, study.starts[0], *((top, "top") if bottom is None else (bottom, "bottom"))
        )

    return finish(analysis, Output(figure, None, json))


@app.command()
@subcommand
def track(
    problem: Problem,
    output: Output,
    steps: Annotated[int | None, option("How many steps to take (default: up to 2000).", "N")] = None,
) -> str:
    """Sharpness along a run, against the method's threshold: the edge of stability."""
    return finish(lambda _: replace(one_method(problem), given_steps=steps).tracks[0], output)

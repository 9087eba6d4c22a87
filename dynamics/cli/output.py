"""What becomes of one result: it is printed, and may be drawn and saved."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from dynamics.cli.files import FIGURE_FORMATS, check_output, draw
from dynamics.cli.options import FigureFile, Json, dumps, option
from dynamics.cli.placement import Place


@dataclass(frozen=True)
class Output:
    figure: FigureFile = None
    save: Annotated[Path | None, option("Save the result, for dynamics show.", "FILE.npz")] = None
    json: Json = False

    def drawn_by_default(self, name: str) -> Self:
        return replace(self, figure=self.figure or Path(name))


def finish(analysis: Any, output: Output, place: Place | None = None) -> str:
    """Check the files first, then do the work."""
    import dynamics

    figure, save = output.figure, output.save
    check_output(figure, FIGURE_FORMATS)
    check_output(save, (".npz",))
    with ExitStack() as stack:
        placement = stack.enter_context(place.opened()) if place else {}
        result = analysis(dynamics, **placement)
    drawn = draw(result, figure)
    if save:
        dynamics.save(result, save)
    return dumps(result=result) if output.json else f"{result}{drawn}" + f"\nThe result is in {save}." * bool(save)

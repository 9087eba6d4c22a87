"""A portrait's runs, step by step, as a GIF."""

from collections.abc import Iterator
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from dynamics.explorer.layers import LayeredFigure
from dynamics.figures import SIZE, portraits
from dynamics.figures.style import finish
from dynamics.portraits.phase import Portrait
from dynamics.writing import write

_MAX_FRAMES = 120
_FRAME_MS, _LAST_FRAME_MS = 100, 1_500


def animate(portrait: Portrait, path: str | PathLike[str]) -> None:
    """Write the runs of a `phase_portrait`, or of an explorer's `.portrait`, to a GIF at ten frames a second.

    A frame is one step, or several where there would be more than 120 frames.
    """
    if not isinstance(portrait, Portrait):
        raise ValueError(f"A {type(portrait).__name__} cannot be animated; pass the result of phase_portrait.")
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"Cannot write this kind of file to {path}; end its name in .gif.")
    first, *others = _frames(portrait)
    contents, durations = BytesIO(), [_FRAME_MS] * len(others) + [_LAST_FRAME_MS]
    first.save(contents, "GIF", save_all=True, append_images=others, duration=durations if others else 0, loop=0)
    write(Path(path), contents.getvalue())


def _frames(portrait: Portrait) -> Iterator[Image.Image]:
    figure = LayeredFigure(figsize=SIZE, dpi=100, layout="compressed")
    canvas: Any = FigureCanvasAgg(figure)
    ax = figure.add_subplot()
    portraits.frame(portrait, ax)
    portraits.flow(portrait, ax)
    with figure.layer(2):
        portraits.steps(portrait, ax)
    finish(ax, portraits.title(portrait), *portraits.labels(portrait))
    figure.draw_without_rendering()  # the layout needs a second pass to make room for the phase line
    figure.touch(0)
    length = max(map(len, portraits.paths(portrait)), default=1)
    for count in np.linspace(0, length - 1, min(length, _MAX_FRAMES)).round().astype(int).tolist():
        with figure.layer(2):
            portraits.steps(portrait, ax, count)
            ax.text(1.04, 0, f"step {count:,}", transform=ax.transAxes)
        canvas.draw()
        yield Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]).quantize()

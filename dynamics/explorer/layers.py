"""A figure that redraws only what has changed, on every Agg canvas. Jupyter's cannot blit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure


@dataclass
class _Layer:
    own: list[Artist] = field(default_factory=list)
    borrowed: list[Artist] = field(default_factory=list)
    pixels: Any = None  # of the figure up to and including this layer


class LayeredFigure(Figure):
    """Level 0 is the axes and their labels. Each level keeps its pixels until it, or one below, changes.

    `refresh` is called before each draw. The canvas merges requests to draw, so work done there never queues up.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        self._layers = [_Layer() for _ in range(3)]
        self._shape: Any = None
        self.refresh: Callable[[], None] = lambda: None
        super().__init__(*args, **options)

    def touch(self, level: int) -> None:
        """Forget the pixels from this level up."""
        for layer in self._layers[level:]:
            layer.pixels = None

    @contextmanager
    def layer(self, level: int, *borrowed: Artist) -> Iterator[None]:
        """What is drawn in the block replaces the level. `borrowed` artists are drawn with it, and outlive it."""
        layer = self._layers[level]
        while layer.own:
            layer.own.pop().remove()
        before = set(self._contents())
        try:
            yield
        finally:
            layer.own, layer.borrowed = [x for x in self._contents() if x not in before], list(borrowed)
            for artist in (*layer.own, *borrowed):
                artist.set_animated(True)
            self.touch(level)

    def _panels(self) -> list[Axes]:
        return [x for ax in self.axes for x in (ax, *ax.get_children()) if isinstance(x, Axes)]

    def _contents(self) -> list[Artist]:
        return [x for ax in self._panels() for x in (*ax.collections, *ax.patches, *ax.lines, *ax.texts)]

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible():
            return
        self.refresh()
        if self.canvas.is_saving():  # then animated artists are drawn with the rest
            super().draw(renderer)
            return
        views = [(ax.get_xlim(), ax.yaxis.get_animated() or ax.get_ylim()) for ax in self._panels()]
        if (shape := (self.bbox.bounds, views)) != self._shape:
            self._shape = shape
            self.touch(0)
        agg: Any = renderer if hasattr(renderer, "copy_from_bbox") else None
        kept = [layer for layer in self._layers if layer.pixels is not None]
        if kept:
            agg.restore_region(kept[-1].pixels)
        for layer in self._layers[len(kept) :]:
            if layer is self._layers[0]:
                super().draw(renderer)
            for artist in sorted((*layer.borrowed, *layer.own), key=Artist.get_zorder):
                artist.draw(renderer)
            layer.pixels = agg and agg.copy_from_bbox(self.bbox)
        self.stale = False

"""Output files: checked before the work, and written whole or not at all."""

from pathlib import Path
from typing import Any

from dynamics.writing import write

FIGURE_FORMATS = (".png", ".svg", ".pdf")


def check_output(path: Path | None, suffixes: tuple[str, ...]) -> None:
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"Cannot write this kind of file to {path}; end its name in {' or '.join(suffixes)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}; name a file in a folder that exists.")


def draw(result: Any, path: Path | None, **options: Any) -> str:
    """A line that says where the figure went, if one was asked for."""
    if path is None:
        return ""
    from dynamics.figures import render

    write(path, render(result, path.suffix[1:].lower(), **options))
    return f"\n\nThe figure is in {path}."


def animate(portrait: Any, path: Path | None) -> str:
    """As `draw`, for an animation."""
    if path is None:
        return ""
    import dynamics

    dynamics.animate(portrait, path)
    return f"\n\nThe animation is in {path}."

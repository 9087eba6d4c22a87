"""A progress bar that appears after a quiet start, in a terminal or a notebook only, and leaves nothing behind."""

import time
from importlib import import_module
from typing import Any

QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


class _InTerminal:
    def __init__(self, console: Any) -> None:
        from rich.progress import Progress

        self.progress = Progress(console=console, transient=True, redirect_stdout=False)
        self.task = self.progress.add_task("Running", total=1)
        if console.is_terminal:
            self.progress.start()

    def show(self, finished: float) -> None:
        self.progress.update(self.task, completed=finished)

    def close(self) -> None:
        if self.progress.console.is_terminal:
            self.progress.stop()


class _InNotebook:
    """Rich's own bar needs ipywidgets there, and stays in the saved notebook as a dead widget."""

    def __init__(self) -> None:
        self.output = import_module("IPython.display").display({}, raw=True, display_id=True)

    def show(self, finished: float) -> None:
        self.output.update({"text/html": f'Running <progress value="{finished:.3f}"></progress>'}, raw=True)

    def close(self) -> None:
        self.output.update({}, raw=True)


class Bar:
    def __init__(self) -> None:
        self.due = time.monotonic() + QUIET_SECONDS
        self.display: _InTerminal | _InNotebook | None = None

    def show(self, finished: float) -> None:
        if (now := time.monotonic()) < self.due:
            return
        if self.display is None:
            from rich.console import Console

            console = Console(stderr=True)
            self.display = _InNotebook() if console.is_jupyter else _InTerminal(console)
        self.due = now + _REDRAW_SECONDS
        self.display.show(finished)

    def close(self) -> None:
        if self.display is not None:
            self.display.close()

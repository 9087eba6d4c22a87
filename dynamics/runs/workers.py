"""Spreads chunks of work over threads, shows progress when it takes long, and stops on Ctrl-C."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Any

QUIET_SECONDS = 1.0

Report = Callable[[float], None]  # takes the finished part of a chunk


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Bar:
    """Appears on standard error after a quiet start, in a terminal or a notebook only."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.display: Any = None

    def show(self, finished: float) -> None:
        if time.monotonic() - self.began < QUIET_SECONDS:
            return
        if self.display is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            hidden = not (console.is_terminal or console.is_jupyter)
            self.display = Progress(console=console, transient=True, disable=hidden, redirect_stdout=False)
            self.display.add_task("Running", total=1)
            self.display.start()
        self.display.update(self.display.task_ids[0], completed=finished)

    def close(self) -> None:
        if self.display is not None and not self.display.disable:
            self.display.stop()


def run_chunks(work: Callable[[Any, Report], None], chunks: Sequence[Any], threads: int) -> None:
    """Call `work` on each chunk. It must report often: that is where it can be stopped."""
    finished = [0.0] * len(chunks)
    cancelled, bar = threading.Event(), _Bar()
    alone = min(threads, len(chunks)) <= 1

    def do(index: int) -> None:
        def report(part: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            finished[index] = part
            if alone:
                bar.show((index + part) / len(chunks))

        work(chunks[index], report)
        report(1.0)

    try:
        if alone:
            for index in range(len(chunks)):
                do(index)
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                pending = {pool.submit(do, index) for index in range(len(chunks))}
                while pending:
                    done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    bar.show(sum(finished) / len(chunks))
            finally:
                cancelled.set()
                pool.shutdown(cancel_futures=True)
    finally:
        bar.close()

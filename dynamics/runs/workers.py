"""Spreads chunks of work over threads, shows progress when it takes long, and stops on Ctrl-C."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Any

from dynamics.runs.progress import Bar

Report = Callable[[float], None]  # takes the finished part of a chunk


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_chunks(work: Callable[[Any, Report], None], chunks: Sequence[Any], threads: int) -> None:
    """Call `work` on each chunk. It must report often: that is where it can be stopped."""
    finished = [0.0] * len(chunks)
    cancelled, bar = threading.Event(), Bar()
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

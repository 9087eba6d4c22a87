"""Times two functions side by side, after checking that they give the same answer."""

import os
import time
from dataclasses import dataclass

import numpy as np

REPEATS = 5


def limit_cores(threads):
    """Give every library the same cores. Call it before they are imported."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


@dataclass
class Timing:
    answer: object
    first: float  # compiling included
    best: float

    @property
    def compile(self):
        return max(self.first - self.best, 0.0)


def _once(function):
    began = time.perf_counter()
    answer = function()
    return answer, time.perf_counter() - began


def race(*functions, repeats=REPEATS):
    """The functions take turns, so that a noisy moment hits them alike."""
    firsts = [_once(function) for function in functions]
    later = np.array([[_once(function)[1] for function in functions] for _ in range(repeats)])
    return [Timing(*first, best) for first, best in zip(firsts, later.min(axis=0), strict=True)]


def require_equal(ours, theirs, tolerance):
    gap = np.abs(np.asarray(ours) - np.asarray(theirs)).max()
    if not gap <= tolerance:
        raise SystemExit(f"The answers differ by {gap:.1e}, more than {tolerance:.0e}.")


def print_header():
    print("| work | peer | ours | peer's | ratio | our compile | peer's compile |\n|---|---|---|---|---|---|---|")


def print_row(work, peer, ours, theirs):
    print(
        f"| {work} | {peer} | {ours.best * 1e3:,.1f} ms | {theirs.best * 1e3:,.1f} ms "
        f"| **{theirs.best / ours.best:.1f}×** | {ours.compile:.2f} s | {theirs.compile:.2f} s |",
        flush=True,
    )

"""A time limit for symbolic work. It uses a thread and no signals, so it holds on any platform and thread."""

import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import mpmath

T = TypeVar("T")

_POLL_SECONDS = 0.05
_GRACE_POLLS = 20
_PATIENCE = 4


class Undecided(Exception):
    """A route cannot answer. The message completes "... because"."""


class _Stop(BaseException):
    """Not an `Exception`, so that a library's `except Exception` lets it through."""


class Deadline:
    """Time that other programs take is made up for, within reason, so that a busy machine gives the same answers."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.began, self.spent = seconds, time.monotonic(), time.process_time()

    @property
    def passed(self) -> bool:
        waited, worked = time.monotonic() - self.began, time.process_time() - self.spent
        return min(waited, worked) >= self.seconds or waited >= _PATIENCE * self.seconds


def within(seconds: float, work: Callable[[], T]) -> T:
    """`work()`, or `Undecided` once the time is up. The work is then stopped, not left running."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    precision, deadline = mpmath.mp.prec, Deadline(seconds)
    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    try:
        while worker.is_alive() and not deadline.passed:
            worker.join(_POLL_SECONDS)
        if not outcome.done():
            raise Undecided(f"it took more than {seconds:g} s")
        if isinstance(outcome.exception(), RecursionError):
            raise Undecided("the formula is too deeply nested")
        return outcome.result()
    finally:
        if not outcome.done():
            _stop(worker)
            mpmath.mp.prec = precision  # the work may have been stopped while it had changed this


def _stop(worker: threading.Thread) -> None:
    for _ in range(_GRACE_POLLS):
        if not worker.is_alive() or worker.ident is None:
            return
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker.ident), ctypes.py_object(_Stop))
        worker.join(_POLL_SECONDS)

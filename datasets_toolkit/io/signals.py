"""Lets staged output be removed on a termination signal, and be committed without interruption."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

_TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


class _Terminated(BaseException):
    """Unwinds the stack before the signal's default action ends the process."""


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Run the block's cleanup code before SIGTERM or SIGHUP ends the process.

    A handler that the host program installed is left as it is.
    """

    def raise_terminated(number: int, _: FrameType | None) -> None:
        raise _Terminated(number)

    unhandled = [n for n in _TERMINATION_SIGNALS if signal.getsignal(n) == signal.SIG_DFL]
    try:
        with _install_handler(unhandled, raise_terminated):
            yield
    except _Terminated as termination:
        signal.raise_signal(termination.args[0])
        raise


@contextmanager
def defer_signals() -> Iterator[None]:
    """Deliver SIGINT, SIGTERM and SIGHUP only after the block."""
    received_signals: list[int] = []
    numbers = [n for n in (signal.SIGINT, *_TERMINATION_SIGNALS) if signal.getsignal(n) is not None]
    try:
        with _install_handler(numbers, lambda number, _: received_signals.append(number)):
            yield
    finally:
        for number in dict.fromkeys(received_signals):
            signal.raise_signal(number)


@contextmanager
def _install_handler(
    numbers: Iterable[signal.Signals], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    """Do nothing outside the main thread, where Python neither installs nor runs handlers."""
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    previous_handlers = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)

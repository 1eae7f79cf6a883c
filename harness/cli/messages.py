"""What commands write to standard error: the log, and progress counters.

Modules log with `logging.getLogger(__name__)`. INFO is shown with `--verbose`; WARNING and ERROR
always are.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOGGERS = [logging.getLogger(package) for package in ("harness", "firmware_bridge")]
logger = logging.getLogger(__name__)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from harness.report.blocks import one_line, printable

        text = printable(self.format(record))
        if record.levelno >= logging.ERROR:
            text = f"error: {text}"
        elif record.levelno < logging.WARNING:
            text = f"[{record.relativeCreated / 1000:6.2f} s] {one_line(text)}"
        print(text, file=sys.stderr, flush=True)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show the log for the length of one command, and then leave logging as it was."""
    handler, before = _StandardError(), [(each.level, each.propagate) for each in _LOGGERS]
    for each in _LOGGERS:
        each.addHandler(handler)
        each.setLevel(logging.WARNING)
        each.propagate = False  # or a library that set up the root logger would repeat each line
    try:
        yield
    finally:
        for each, (level, propagate) in zip(_LOGGERS, before, strict=True):
            each.removeHandler(handler)
            each.setLevel(level)
            each.propagate = propagate


def set_verbose(verbose: bool) -> None:
    for each in _LOGGERS if verbose else ():
        each.setLevel(logging.INFO)


def progress(noun: str) -> Callable[[int, int], None]:
    """A counter of what is done: a line of the log with `--verbose`, or else one on a terminal."""

    def show(done: int, total: int) -> None:
        if logger.isEnabledFor(logging.INFO):
            logger.info("%d of %d %s", done, total, noun)
        elif sys.stderr.isatty():
            count = f"{done} of {total} {noun}".ljust(32)  # a total may shrink
            print(f"\r{count}", end="\n" if done == total else "", file=sys.stderr)

    return show

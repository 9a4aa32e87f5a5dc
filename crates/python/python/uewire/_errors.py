"""The package's exceptions, and the wrapper that lets no other kind out of a call."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class Error(Exception):
    """Any failure of uewire's. Its text names the cause."""

    __module__ = "uewire"


class DecodeError(Error):
    """A datagram is wrong for its dialect. `row` is what the command prints for it."""

    __module__ = "uewire"
    row: dict[str, Any]


class CaptureWarning(UserWarning):
    """Something about a capture that belongs to no row, such as frames that were left out."""

    __module__ = "uewire"


def guarded(function: Callable[P, R]) -> Callable[P, R]:
    """Turn what a bad argument or a Rust panic raises into an `Error`."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError, OverflowError, RecursionError, OSError) as cause:
            text = " ".join([str(cause), *getattr(cause, "__notes__", [])])
            raise Error(f"{function.__qualname__}: {text}") from cause
        except BaseException as cause:
            # PyO3 does not export this class, and `except Exception` would miss it.
            if type(cause).__name__ == "PanicException":
                raise Error(f"a fault in uewire: {cause}") from cause
            raise

    return call

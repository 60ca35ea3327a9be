"""Tells a cycle when it must end early."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Cause:
    kind: Literal["signal", "timeout", "lease", "failures"]
    message: str


class Stopped(BaseException):
    """Not an Exception, so that a plugin's own handlers can't swallow it."""


class Stop:
    """It polls and takes no lock, so a signal handler only has to set a variable.

    Causes are only ever appended, so no thread can overwrite the one that another has just found.
    """

    def __init__(self, *conditions: Callable[[], Cause | None]) -> None:
        self._conditions = conditions
        self._causes: list[Cause] = []

    @property
    def seen(self) -> Cause | None:
        """The first cause that was noticed, without looking for a new one."""
        return self._causes[0] if self._causes else None

    def cause(self) -> Cause | None:
        for condition in self._conditions:
            if not self._causes and (cause := condition()):
                self._causes.append(cause)
        return self.seen

    def request(self, cause: Cause) -> None:
        self._causes.append(cause)

    def check(self) -> None:
        if self.cause():
            raise Stopped

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self.check()
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            self.check()


def deadline(seconds: float) -> Callable[[], Cause | None]:
    """A condition that holds that long from now; never, for 0."""
    until, cause = time.monotonic() + seconds, Cause("timeout", f"the --timeout of {seconds:g}s passed")
    return lambda: cause if seconds and time.monotonic() >= until else None

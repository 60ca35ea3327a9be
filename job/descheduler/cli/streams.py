"""Standard output and error for a job that must end on time, whatever has become of their readers."""

import io
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

_MOST_WAITING_LOG_BYTES = 16 << 20
_FLUSH_SECONDS = 0.2
_LAST_GRACE_SECONDS = 0.7


class BackgroundStream(io.TextIOBase):
    """A thread of its own does the writing, so a full pipe blocks only that, and a closed one raises nothing."""

    def __init__(self, descriptor: int, encoding: str, most_waiting: int | None) -> None:
        """Beyond `most_waiting` unwritten bytes, further text is dropped."""
        self._descriptor, self._encoding, self._most_waiting = descriptor, encoding, most_waiting
        self._waiting, self._size = deque[bytes](), 0
        self._changed = threading.Condition()
        self._stuck = False
        self.error: OSError | None = None
        threading.Thread(target=self._pour, name="output", daemon=True).start()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._encoding

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, text: str) -> int:
        with self._changed:
            if text and (self._most_waiting is None or self._size < self._most_waiting):
                self._waiting.append(data := text.encode(self._encoding, "backslashreplace"))
                self._size += len(data)
                self._changed.notify_all()
        return len(text)

    def flush(self) -> None:
        """Waits a moment, which keeps the two streams in order on a terminal. It doesn't wait for a stuck reader."""
        self._stuck = not self.drained(0 if self._stuck else _FLUSH_SECONDS)

    def drained(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._size, seconds)

    def _pour(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data = b"".join(self._waiting)
                self._waiting.clear()
            self._write_all(memoryview(data))
            with self._changed:
                self._size -= len(data)
                self._changed.notify_all()

    def _write_all(self, data: memoryview) -> None:
        while data and not self.error:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                time.sleep(0.02)
            except OSError as error:
                self.error = error


def reserve_closed_descriptors() -> None:
    """If 1 or 2 is closed, the next socket would get that number, and with it our output."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115


class BackgroundOutput:
    def __init__(self) -> None:
        self.stdout = BackgroundStream(1, sys.stdout.encoding or "utf-8", None)
        self.stderr = BackgroundStream(2, sys.stderr.encoding or "utf-8", _MOST_WAITING_LOG_BYTES)
        sys.stdout, sys.stderr = self.stdout, self.stderr

    def finish(self, must_end: Callable[[], object]) -> None:
        """Waits for the readers, but only a moment longer once `must_end` holds."""
        for stream in (self.stdout, self.stderr):
            while not (stream.drained(0.05) or must_end()):
                pass
            # A reader that is merely slow still gets the whole report if it can within the grace.
            stream.drained(_LAST_GRACE_SECONDS / 2)

"""Durations in Go's syntax, such as `90s` and `1h30m`."""

import re
from functools import lru_cache

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]{{1,19}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
PATTERN = rf"^\+?(?:0|(?:{_PART})+)$"
EXPECTED = "a duration such as 90s, 1h30m or 48h (there is no unit for days)"
_LONGEST = 2**63 / 1e9  # Go counts nanoseconds in 64 bits.


@lru_cache(maxsize=256)
def parse_duration(text: str) -> float:
    """The duration in seconds. Raises ValueError."""
    if not re.match(PATTERN, text):
        raise ValueError(f'"{text}" is not {EXPECTED}')
    return min(_LONGEST, sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text)))

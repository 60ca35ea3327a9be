"""Which Lease leader election uses, and its timings."""

from dataclasses import dataclass

from descheduler.errors import InputError

RETRY_JITTER = 1.2


@dataclass(frozen=True)
class LeaseSettings:
    namespace: str
    name: str
    duration: float
    renew_deadline: float
    retry_period: float

    def __post_init__(self) -> None:
        if self.duration <= self.renew_deadline:
            raise InputError("--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline")
        if self.renew_deadline <= self.retry_period * RETRY_JITTER:
            raise InputError(
                f"--leader-elect-renew-deadline must be over {RETRY_JITTER} times --leader-elect-retry-period"
            )

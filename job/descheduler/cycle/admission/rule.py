"""What every rule of admission has in common."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from descheduler.cycle.moves.move import Move
from descheduler.reasons import Reason


class Refusal(NamedTuple):
    why: Reason
    result: Literal["skipped", "blocked"] = "skipped"
    counted: bool = False
    """It rests on a count of moves, so it may lift if one that is still unanswered is refused."""
    passing: bool = False
    """It lifts once the moves that are under way have finished."""
    about_this_pod: bool = False
    """The plugin may do well to offer another candidate in its place."""


class Rule(ABC):
    @abstractmethod
    def refusal(self, move: Move) -> Refusal | None:
        """Why the move can't be made now. It changes nothing."""

    def reserve(self, move: Move) -> None:  # noqa: B027
        """The move is admitted, and counts as made from now on."""

    def release(self, move: Move) -> None:  # noqa: B027
        """A reserved move didn't happen after all."""

    def begin_wave(self) -> None:  # noqa: B027
        """The cluster has been brought up to date."""

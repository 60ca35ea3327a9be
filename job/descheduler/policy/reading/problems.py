"""What is wrong with a policy file, and where."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from descheduler.errors import InputError
from descheduler.policy.reading.tree import Item, Span

Severity = Literal["error", "warning", "advice"]


@dataclass(frozen=True)
class Problem:
    severity: Severity
    span: Span
    field: str = field(compare=False)
    message: str
    unrunnable: bool = False
    """A warning that the file may be right for its own tools, yet doesn't say all that a cycle needs."""

    def located(self, path: str) -> str:
        place = f"{path}:{self.span.line}:{self.span.column}"
        return f"{place}: {self.severity}: {f'{self.field}: ' if self.field else ''}{self.message}"


class ProblemCollector(list[Problem]):
    def error(self, item: Item, message: str, span: Span | None = None) -> None:
        self.append(Problem("error", span or item.place, item.field, message))

    def warn(self, item: Item, message: str, *, unrunnable: bool = False) -> None:
        self.append(Problem("warning", item.place, item.field, message, unrunnable))

    def advise(self, item: Item, message: str) -> None:
        self.append(Problem("advice", item.place, item.field, message))

    def found(self, item: Item, message: str, severity: str, *, from_chart: bool) -> None:
        """Gives a place in the file to what a `Finding` says, which is all that a plugin's arguments can know."""
        if severity == "missing" and from_chart:
            self.warn(item, f"{message}; the Helm chart may supply it, but as it is it can't be run", unrunnable=True)
        elif severity in ("missing", "error"):
            self.error(item, message)
        else:
            self.warn(item, message, unrunnable=severity == "unrunnable")

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]


@dataclass
class CheckedFile:
    """The problems of one file, with its lines to quote."""

    path: str
    lines: list[str]
    problems: list[Problem]
    advice: Sequence[Problem] = ()

    @property
    def valid(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)


class PolicyError(InputError):
    def __init__(self, checked: CheckedFile) -> None:
        self.checked = checked
        self.messages = [p.located(checked.path) for p in checked.problems if p.severity == "error"]
        super().__init__("; ".join(self.messages))

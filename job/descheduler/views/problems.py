"""A policy's problems: for a terminal, as JSON, and as GitHub annotations."""

from typing import Any

from descheduler.policy.reading.problems import CheckedFile, Problem
from descheduler.wording import printable

_LONGEST_QUOTE = 160


def as_text(checked: CheckedFile, problem: Problem) -> str:
    heading = printable(problem.located(checked.path))
    line, column, length = problem.span
    source = "".join(checked.lines[line - 1 : line]).replace("\t", " ")
    if not source.strip():
        return heading
    start = max(0, column - _LONGEST_QUOTE // 2) if len(source) > _LONGEST_QUOTE else 0
    quoted, before = printable(source[start : start + _LONGEST_QUOTE]), printable(source[start : column - 1])
    carets = " " * len(before) + "^" * max(1, min(length, len(quoted) - len(before)))
    return f"{heading}\n{line:>5} | {quoted}\n{'':>5} | {carets}"


def as_json(checked: CheckedFile) -> dict[str, Any]:
    def placed(problem: Problem) -> dict[str, Any]:
        return {
            "line": problem.span.line,
            "column": problem.span.column,
            "field": problem.field,
            "message": problem.message,
        }

    problems = [{"severity": problem.severity, **placed(problem)} for problem in checked.problems]
    return {
        "path": checked.path,
        "valid": checked.valid,
        "problems": problems,
        "advice": list(map(placed, checked.advice)),
    }


def as_annotation(checked: CheckedFile, problem: Problem) -> str:
    line, column, length = problem.span
    place = {"file": checked.path, "line": line, "col": column, "endColumn": column + length - 1}
    properties = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in (place | {"title": problem.field or "descheduler policy"}).items()
    )
    return (
        f"::{'notice' if problem.severity == 'advice' else problem.severity} {properties}::{_escaped(problem.message)}"
    )


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")

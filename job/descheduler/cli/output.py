"""Results to standard output, problems and progress to standard error."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from descheduler.errors import InputError
from descheduler.policy.reading.problems import CheckedFile, PolicyError
from descheduler.telemetry import logs
from descheduler.views import problems

Progress = Callable[[str], None]

log = logging.getLogger(__name__)


def print_json(value: Any, *, one_line: bool = False) -> None:
    print(json.dumps(value, indent=None if one_line else 2), flush=True)


def show_error(error: InputError) -> None:
    if isinstance(error, PolicyError):
        show_problems(error.checked)
    else:
        log.error("%s", error)


def show_problems(checked: CheckedFile) -> None:
    for problem in checked.problems:
        if logs.in_json():
            log.log(
                logging.ERROR if problem.severity == "error" else logging.WARNING, "%s", problem.located(checked.path)
            )
        else:
            print(problems.as_text(checked, problem), file=sys.stderr)


@contextmanager
def unless_closed() -> Iterator[None]:
    """Once the reader of standard output has gone, the rest is dropped without an error."""
    try:
        yield
    except BrokenPipeError:
        discard_stdout()


def discard_stdout() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def progress() -> Iterator[Progress]:
    """A status line on a terminal, and nothing otherwise."""
    if not sys.stderr.isatty() or logs.in_json() or os.environ.get("TERM") == "dumb":
        yield lambda _: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", "Starting")
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=8):
        yield lambda text: spinner.update(text=Text(text))

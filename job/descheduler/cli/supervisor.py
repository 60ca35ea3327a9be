"""Runs a cycle on a thread that can be left behind, so that nothing it waits for can hang the process."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace

from descheduler.cli import signals
from descheduler.cli.output import show_error
from descheduler.cycle.report import Failure, Report
from descheduler.cycle.spans import Spans
from descheduler.cycle.stop import POLL_SECONDS, Cause, Stop, Stopped
from descheduler.errors import ClusterError, InputError, describe
from descheduler.policy.reading.problems import PolicyError

# Enough for the reply to an eviction that is under way. With Events, telemetry and the
# Lease after it, all is delivered within ten seconds of a signal.
_GRACE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, report: Report, spans: Spans, stop: Stop) -> None:
        self._report, self._spans, self._stop = report, spans, stop
        self._cut_short = False
        self.abandoned: threading.Thread | None = None

    def run(self, work: Callable[[], None], waiting_for: Callable[[], str | None] = lambda: None) -> Report:
        """The final report. `waiting_for` tells what fault, if any, the work was retrying when it was stopped."""
        worker = threading.Thread(target=self._guarded, args=(work,), name="cycle", daemon=True)
        worker.start()
        while worker.is_alive() and not self._stop.cause():
            worker.join(POLL_SECONDS)
        worker.join(_GRACE_SECONDS)
        self.abandoned = worker if worker.is_alive() else None
        # A copy, since an abandoned thread may yet write to the original.
        live = self._report
        runs = [replace(run, decisions=list(run.decisions)) for run in live.runs]
        report = replace(live, runs=runs, problems=list(live.problems), warnings=list(live.warnings))
        report.signal = signals.received()
        if (self._cut_short or self.abandoned) and self._stop.seen:
            self._note_stop(report, self._stop.seen, waiting_for())
        return report

    def _note_stop(self, report: Report, cause: Cause, fault: str | None) -> None:
        stage = "the cycle was cut short" if report.cluster else "the cluster was not read"
        message = f"{cause.message}; {stage}" + (f" ({fault})" if fault else "")
        if cause.kind in ("timeout", "lease"):
            report.problems.append(Failure("timeout", message))
        else:
            report.warnings.append(message)
        self._spans.fail(message)
        log.warning("%s", message)

    def _guarded(self, work: Callable[[], None]) -> None:
        report = self._report
        try:
            work()
        except Stopped:
            self._cut_short = True
        except InputError as error:
            show_error(error)
            if isinstance(error, PolicyError):
                report.sha256 = error.sha256
            messages = error.messages if isinstance(error, PolicyError) else [str(error)]
            report.problems += [Failure("policy", message) for message in messages]
            self._spans.fail(str(error))
        except ClusterError as error:
            log.error("%s", error)
            report.problems.append(Failure("cluster", str(error)))
            self._spans.fail(str(error))
        except BaseException as error:
            report.bug = describe(error)
            log.error("a bug in descheduler (-v 4 shows where): %s", report.bug)
            log.debug("raised", exc_info=error)
            self._spans.fail(report.bug)

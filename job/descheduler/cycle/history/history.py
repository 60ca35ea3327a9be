"""What one cycle tells the next: the back-offs, the breaker and the recent moves. docs/disruption.md has the format."""

import threading
from collections.abc import Callable

import msgspec
from msgspec import structs

from descheduler.cycle.journal import entries
from descheduler.cycle.journal.entries import Entry
from descheduler.cycle.moves.move import Move
from descheduler.errors import ClusterError

HISTORY_VERSION = 1
CONFIG_MAP_NAME, CONFIG_MAP_KEY = "descheduler-history", "history.json"
_MOST_MOVES, _MOST_BACKOFFS, _MOST_BYTES, _LONGEST_TEXT = 300, 1000, 400_000, 200


class RecordedMove(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True, frozen=True):
    uid: str
    at: int
    pod: str
    workload: str
    from_node: str = msgspec.field(name="from")
    to_node: str | None = msgspec.field(default=None, name="to")
    plugin: str
    reason: str
    method: str = "evict"
    was_ready: bool = True
    outcome: str = "started"
    """`started` until it is known, then that of its replacement, or `evicted` if it was not followed."""
    detail: str | None = None
    replacement: str | None = None
    trace_id: str | None = None
    revision: str | None = None
    templates: tuple[str, ...] = ()
    restart: tuple[str, str | None] | None = None
    """Only until its outcome is known: the workload's template revisions, and what it takes to undo a surge."""


class Backoff(msgspec.Struct, rename="camel", kw_only=True, frozen=True):
    since: int
    until: int
    count: int
    why: str
    templates: tuple[str, ...]
    """A pod of any other template revision ends it."""


class Breaker(msgspec.Struct, rename="camel", kw_only=True, frozen=True):
    since: int
    workloads: tuple[str, ...]


class Contents(msgspec.Struct, rename="camel", kw_only=True):
    version: int
    breaker: Breaker | None = None
    backoffs: dict[str, Backoff] = {}
    moves: list[RecordedMove] = []


class _Version(msgspec.Struct):
    version: int


Edit = Callable[[Contents], None]


class DamagedHistoryError(Exception):
    pass


def parse_history(text: str | None) -> Contents:
    if text is None:
        return Contents(version=HISTORY_VERSION)
    try:
        if (version := msgspec.json.decode(text, type=_Version).version) > HISTORY_VERSION:
            raise ClusterError(f"the history's format, version {version}, needs a newer descheduler")
        return msgspec.json.decode(text, type=Contents)
    except (ValueError, RecursionError) as error:
        raise DamagedHistoryError(str(error)) from error


def as_text(contents: Contents) -> str:
    """It keeps the newest entries, so its size doesn't depend on the cluster's."""
    moves = contents.moves[-_MOST_MOVES:]
    backoffs = sorted(contents.backoffs.items(), key=lambda item: item[1].until)[-_MOST_BACKOFFS:]
    while (
        len(data := msgspec.json.encode(structs.replace(contents, moves=moves, backoffs=dict(backoffs)))) > _MOST_BYTES
    ):
        moves, backoffs = moves[len(moves) // 4 + 1 :], backoffs[len(backoffs) // 8 + 1 :]
    return data.decode()


class History:
    """Changes are kept as edits, so that they can be made again on whatever another job has stored meanwhile."""

    def __init__(self, contents: Contents, *, trace_id: str | None = None, revision: str | None = None) -> None:
        self.contents, self._trace_id, self._revision = contents, trace_id, revision and revision[:_LONGEST_TEXT]
        self.unsaved: list[Edit] = []
        self._lock = threading.Lock()

    def note_start(self, move: Move, templates: set[str]) -> None:
        recorded = RecordedMove(
            uid=move.pod.key,
            at=int(move.at),
            pod=str(move.pod),
            workload=str(move.workload),
            from_node=move.pod.node,
            plugin=move.plugin,
            reason=move.reason[:_LONGEST_TEXT],
            method=move.method,
            was_ready=move.pod.serving,
            trace_id=self._trace_id,
            revision=self._revision,
            templates=tuple(sorted(templates))[:8],
            restart=(move.restart.value, move.restart.previous) if move.method == "surge" else None,
        )

        def add(contents: Contents) -> None:
            others = [each for each in contents.moves if (each.uid, each.at) != (recorded.uid, recorded.at)]
            contents.moves = [*others[-_MOST_MOVES:], recorded]

        self._edit(add)

    def note_end(self, uid: str, outcome: str, detail: str | None = None, **more: str | None) -> None:
        def end(contents: Contents) -> None:
            text = detail and detail[:_LONGEST_TEXT]
            for position, each in enumerate(contents.moves):
                if each.uid == uid and each.outcome == "started":
                    ended = structs.replace(each, outcome=outcome, detail=text, templates=(), restart=None, **more)
                    contents.moves[position] = ended

        self._edit(end)

    def forget(self, uid: str) -> None:
        """The move was noted, and then didn't happen."""

        def remove(contents: Contents) -> None:
            contents.moves = [each for each in contents.moves if (each.uid, each.outcome) != (uid, "started")]

        self._edit(remove)

    def set_backoff(self, workload: str, backoff: Backoff | None) -> None:
        def change(contents: Contents) -> None:
            contents.backoffs.pop(workload, None)
            if backoff:
                contents.backoffs[workload] = structs.replace(backoff, why=backoff.why[:_LONGEST_TEXT])

        self._edit(change)

    def set_breaker(self, breaker: Breaker | None) -> None:
        self._edit(lambda contents: setattr(contents, "breaker", breaker))

    def follow_journal(self, entry: Entry, *, following: bool) -> None:
        match entry:
            case entries.Abandoned(move):
                self.forget(move.pod.key)
            case entries.Answered(move, answer) if not (answer.goes or answer.unsure):
                self.forget(move.pod.key)
            case entries.Answered(move, answer) if answer.goes and not (following and move.expects_replacement):
                self.note_end(move.pod.key, "evicted")
            case entries.Followed(move, end):
                self.note_end(move.pod.key, end.outcome, end.detail, to_node=end.node, replacement=end.pod)

    def _edit(self, edit: Edit) -> None:
        with self._lock:
            edit(self.contents)
            self.unsaved.append(edit)

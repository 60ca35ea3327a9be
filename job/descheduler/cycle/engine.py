"""One cycle, on a live or a paper cluster: a wave, and while moves are followed, further waves."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from descheduler.cluster.node_set import size_of
from descheduler.cluster.pod import Pod
from descheduler.cluster.selectors import parse_selector
from descheduler.cycle.acting.aftermath import Aftermath
from descheduler.cycle.acting.follower import Follower
from descheduler.cycle.acting.mover import Mover, Unfinished
from descheduler.cycle.acting.steering import Steering
from descheduler.cycle.admission.admission import Admission
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.history.history import DamagedHistoryError, History, parse_history
from descheduler.cycle.journal.entries import ClusterRead, Crashed, Journal, NothingToDo
from descheduler.cycle.stop import Stop
from descheduler.cycle.waves.between_waves import BetweenWaves
from descheduler.cycle.waves.explainer import Explainer
from descheduler.cycle.waves.pipeline import Pipeline
from descheduler.cycle.waves.plugin_cycle import WaveContext
from descheduler.cycle.waves.wave import Wave
from descheduler.placement.projection import Projection
from descheduler.policy.loaded import Policy
from descheduler.wording import plural


@dataclass(frozen=True, kw_only=True)
class CycleOptions:
    background: bool = False
    """The feature gate EvictionsInBackground."""
    deadline: float | None = None
    """When the --timeout passes, on the gateway's `elapsed` clock."""
    is_own_pod: Callable[[Pod], bool] = lambda _: False
    progress: Callable[[str], None] = lambda _: None
    explain: Sequence[Pod] = ()
    """The pods for which each plugin's verdict is recorded."""


class Engine:
    def __init__(
        self,
        policy: Policy,
        projection: Projection,
        gateway: Gateway,
        journal: Journal,
        stop: Stop,
        options: CycleOptions,
    ) -> None:
        self._policy, self._projection, self._gateway = policy, projection, gateway
        self._journal, self._stop, self._options = journal, stop, options
        settings, self._now = policy.settings, gateway.now()
        self._wait_seconds = settings.disruption.wait_seconds if settings.disruption else 0
        self._history = history = self._read_history()
        self._admission = admission = Admission(settings, projection, gateway, history, journal, options.deadline)
        self._steering = Steering(settings, projection, gateway, journal)
        self._follower = follower = Follower(projection, gateway, self._wait_seconds)
        kept_history = history if settings.keeps_history else None
        self._mover = mover = Mover(
            admission, projection, self._steering, follower, gateway, kept_history, journal, stop
        )
        self._aftermath = Aftermath(admission, projection, follower, gateway, history, journal)
        self._between_waves = BetweenWaves(
            admission, mover, follower, self._aftermath, projection, gateway, stop, self._wait_seconds
        )
        self._explainer = Explainer(options.explain, journal, mover)
        if kept_history:
            journal.listeners.append(partial(history.follow_journal, following=settings.follows_moves))

    def run(self) -> None:
        """Raises InputError before anything is evicted, and Stopped at any time. Call `wind_up` in any case."""
        cluster, following = self._projection.cluster, self._admission.following
        pipeline = Pipeline(self._policy)
        pipeline.prepare(cluster)
        self._journal.add(ClusterRead(len(cluster.nodes.by_name), len(cluster.pods)))
        if why := self._policy.why_unmanaged:
            self._journal.add(NothingToDo(why))
            return
        self._tidy_up_after_earlier_cycles()
        with closing(self._mover):
            while True:
                began = self._gateway.elapsed()
                if not self._run_wave(pipeline):
                    following = bool(self._follower.under_way)
                if not (following and self._between_waves.wait(self._gateway.elapsed() - began)):
                    break
                # A plugin keeps what it works out in one run, so each wave has new instances.
                self._projection.take_in_changed_nodes()
                pipeline = Pipeline(self._policy)
                pipeline.prepare(self._projection.cluster)
        self._report_a_failed_forecast()

    def wind_up(self) -> None:
        """Takes the steering taints off and stores the history. It may run while `run` is stuck on another thread."""
        self._steering.wind_up()
        if self._policy.settings.keeps_history and (fault := self._gateway.save(self._history)):
            self._journal.warn(fault)

    def _read_history(self) -> History:
        text = self._projection.cluster.inventory.history if self._policy.settings.keeps_history else None
        try:
            contents, damaged = parse_history(text), False
        except DamagedHistoryError as error:
            self._journal.warn(f"the history is damaged, so it starts afresh: {error}")
            contents, damaged = parse_history(None), True
        history = History(contents, trace_id=self._journal.trace_id, revision=self._journal.revision)
        if damaged:
            history.set_breaker(None)  # Any edit has it written anew.
        return history

    def _tidy_up_after_earlier_cycles(self) -> None:
        if self._admission.following:
            self._between_waves.bring_view_up_to_date()
            self._projection.take_in_changed_nodes()
        self._projection.replacements.clear()
        self._steering.clear_expired()
        if self._admission.following:
            self._aftermath.close_open_moves(self._wait_seconds)
        if not self._admission.setbacks.tripped:
            self._admission.setbacks.review()
        if self._options.background or self._policy.evicts_in_background:
            self._mover.count_background_evictions()

    def _run_wave(self, pipeline: Pipeline) -> bool:
        """Returns False if there are too few nodes for one."""
        settings, projection, index = self._policy.settings, self._projection, self._projection.cluster.nodes
        self._mover.unfinished = Unfinished()
        node_set = index.ready & index.selected(parse_selector(settings.node_selector))
        if size_of(node_set) < 2:
            selected = " that match nodeSelector" if settings.node_selector else ""
            found = plural(size_of(node_set), "node")
            self._journal.add(NothingToDo(f"it takes two ready nodes{selected} to move a pod; found {found}"))
            return False
        projection.begin_wave(self._follower.earlier_moves())
        self._admission.begin_wave()
        self._steering.begin_wave(node_set)
        context = WaveContext(
            projection=projection,
            node_set=node_set,
            nodes={node.name: node for node in index.members(node_set)},
            now=self._now,
            admission=self._admission,
            mover=self._mover,
            steering=self._steering,
            journal=self._journal,
            stop=self._stop,
            progress=self._options.progress,
        )
        Wave(context, self._explainer, self._options.is_own_pod).run(pipeline)
        if self._admission.following:
            projection.end_wave()
            self._options.progress(f"Following {plural(len(self._follower.under_way), 'move')}")
        return True

    def _report_a_failed_forecast(self) -> None:
        if fault := self._projection.fault:
            if self._admission.enforcing:
                self._journal.add(Crashed(f"the forecast failed: {fault}"))
            else:
                self._journal.warn(f"the forecast failed, so later evictions have none (-v 4 shows where): {fault}")

"""Words each plugin's verdict on the pods that `explain` asks about."""

from collections.abc import Sequence
from typing import Any

from descheduler.cluster.pod import Pod
from descheduler.cycle.acting.mover import Mover
from descheduler.cycle.admission.limits import TOTAL_LIMIT
from descheduler.cycle.journal.entries import Answered, Declined, Entry, Explained, Journal, PluginStarted
from descheduler.cycle.waves.plugin_cycle import PluginCycle
from descheduler.plugins.interface.plugin import Strategy


class Explainer:
    def __init__(self, pods: Sequence[Pod], journal: Journal, mover: Mover) -> None:
        self._pods, self._journal, self._mover = pods, journal, mover
        self._decided: dict[str, str] = {}
        self._ended_by: str | None = None
        self._explained: set[tuple[str, str, str]] = set()
        if pods:
            journal.listeners.append(self._listen)

    def explain_run(self, run: PluginStarted, plugin: Strategy[Any], cycle: PluginCycle, *, complete: bool) -> None:
        for original in self._pods:
            pod, name = cycle.cluster.latest(original), (original.key, run.profile, run.plugin)
            if original.key in self._decided:
                self._say(name, self._decided[original.key])
            elif settled := self._mover.settled.get(original.key):
                if name not in self._explained:  # What it said in an earlier wave tells more.
                    move, answer = settled
                    self._say(name, f"already {'taken' if answer.goes else answer.result} under {move.plugin}")
            elif pod and complete:
                self._say(name, self._why_kept(pod, run, plugin, cycle))

    def explain_failure(self, run: PluginStarted, message: str) -> None:
        for pod in self._pods:
            self._say((pod.key, run.profile, run.plugin), f"the plugin failed: {message}")

    def _say(self, name: tuple[str, str, str], text: str) -> None:
        self._explained.add(name)
        self._journal.add(Explained(*name, text))

    def _listen(self, entry: Entry) -> None:
        match entry:
            case PluginStarted():
                self._decided, self._ended_by = {}, None
            case Declined(move, result, why):
                self._decided[move.pod.key] = f"chosen ({move.reason}), but {result}: {why}"
                self._ended_by = why if why.code == TOTAL_LIMIT else None
            case Answered(move, answer):
                refused = f"chosen ({move.reason}), but {answer.result}: {answer.detail}"
                self._decided[move.pod.key] = move.reason if answer.goes else refused

    def _why_kept(self, pod: Pod, run: PluginStarted, plugin: Strategy[Any], cycle: PluginCycle) -> str:
        if pod.node not in cycle.nodes:
            where = f"its node {pod.node} is unknown, not ready or outside the policy's nodeSelector"
            return where if pod.node else "it is on no node"
        if self._ended_by:
            return f"the plugin ended without evicting it: {self._ended_by}"
        if pod not in cycle.scope:
            return f"out of scope: {cycle.scope.why_outside(pod)}"
        objection = cycle.filters.objection("filter", cycle, pod)
        if pod in cycle.offered:
            objection = objection or cycle.filters.objection("preEvictionFilter", cycle, pod)
            return f"chosen ({cycle.offered[pod]}), but protected by {objection}"
        if not (pod.active or cycle.saw_finished_pods):
            return f"it has finished ({pod.status.phase})"
        objection = objection or cycle.filters.objection_so_far("preEvictionFilter", pod)
        if objection and run.operation == "balance":
            return f"protected by {objection}"
        return plugin.explain(cycle, pod) + (f"; besides, it is protected by {objection}" if objection else "")

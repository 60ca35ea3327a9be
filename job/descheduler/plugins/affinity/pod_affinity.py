from collections import defaultdict

from descheduler.cluster.constraints import PodAffinityTerm
from descheduler.cluster.needs import Needs
from descheduler.cluster.node_set import NO_NODES, NodeSet
from descheduler.cluster.pod import Pod, victim_order
from descheduler.plugins.affinity.better_nodes import BetterNodes
from descheduler.plugins.interface.cycle import Cycle
from descheduler.plugins.interface.plugin import DeschedulePlugin
from descheduler.policy.arguments import ScopedArguments
from descheduler.reasons import Reason

_REASON = Reason("pod-affinity", "no pod that its required affinity asks for is near its node any more")


class RemovePodsViolatingInterPodAffinity(DeschedulePlugin[ScopedArguments]):
    """Evicts pods that are no longer beside the pods that their required affinity asks for."""

    Args = ScopedArguments
    surveyed_as, relocates = "rule", True
    idle = "every pod is beside the pods that it requires"

    def __init__(self, args: ScopedArguments) -> None:
        super().__init__(args)
        self._better_nodes = BetterNodes()
        self._relied_on: dict[tuple[PodAffinityTerm, str], set[str]] | None = None

    def needs(self) -> Needs:
        return Needs(affinity_terms=True, placement_queries=True)

    def run(self, cycle: Cycle) -> None:
        attached = [pod for pod in cycle.pods() if pod.spec.affinity.pod_affinity.required and pod.live]
        for pod in sorted(attached, key=victim_order):
            # This is asked in each pod's turn, since an earlier move may have brought its companion to it.
            satisfying = cycle.placement.nodes_with_its_companions(pod)
            if not satisfying & cycle.nodes[pod.node].bit:
                self._better_nodes.evict(cycle, pod, _REASON, satisfying)

    def worse_nodes(self, cycle: Cycle, pod: Pod) -> NodeSet:
        """A pod that others need beside them stays in their domain."""
        cluster, worse = cycle.cluster, NO_NODES
        if self._relied_on is None:
            self._relied_on = defaultdict(set)
            for each in cluster.placed:
                for term in each.spec.affinity.pod_affinity.required:
                    labels = cluster.nodes.by_name[each.node].labels
                    self._relied_on[term, each.namespace].add(labels.get(term.topology_key, ""))
        for (term, namespace), domains in self._relied_on.items():
            domain = cluster.nodes.by_name[pod.node].labels.get(term.topology_key)
            if domain and domain in domains and cluster.term_matches(term, namespace, pod):
                worse |= cluster.nodes.all & ~cluster.nodes.in_domains(term.topology_key, [domain])
        return worse

    def explain(self, cycle: Cycle, pod: Pod) -> str:
        if not pod.spec.affinity.pod_affinity.required:
            return "it has no required pod affinity"
        return self._better_nodes.why_kept.get(pod, "the pods that it requires are near its node")

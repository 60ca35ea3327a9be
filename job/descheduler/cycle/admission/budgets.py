"""PodDisruptionBudgets, applied as the API server applies them."""

from collections import Counter

from descheduler.cluster.changes import Name, name_of
from descheduler.cluster.objects import Budget
from descheduler.cluster.pod import Pod
from descheduler.cycle.admission.rule import Refusal, Rule
from descheduler.cycle.moves.move import Move
from descheduler.placement.projection import Projection
from descheduler.reasons import Reason

BUDGET_CODE = "budget"


def several_budgets(names: list[str]) -> Reason:
    return Reason("several-budgets", f"more than one PodDisruptionBudget selects it: {', '.join(names)}")


class Budgets(Rule):
    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self._spent: Counter[Name] = Counter()
        self._drawn_on: Counter[Name] = Counter()
        """The same for the whole cycle. A budget's own status shows what earlier waves have spent."""

    def refusal(self, move: Move) -> Refusal | None:
        budgets = self._applying(move)
        if len(budgets) > 1:
            return Refusal(several_budgets([budget.metadata.name for budget in budgets]), "blocked")
        for budget in budgets:
            name, status, spent = (
                f"the PodDisruptionBudget {budget.metadata.name}",
                budget.status,
                self._spent[name_of(budget)],
            )
            if status.observed_generation < budget.metadata.generation:
                why = f"{name} has changed, and its status is not yet up to date"
            elif status.disruptions_allowed <= spent:
                healthy = status.current_healthy - spent
                why = f"{name} allows no more disruptions: {healthy} healthy, {status.desired_healthy} needed"
            else:
                return None
            return Refusal(
                Reason(BUDGET_CODE, why), "blocked", counted=True, passing=self._drawn_on[name_of(budget)] > 0
            )
        return None

    def is_short_of_pods(self, pod: Pod) -> bool:
        """Whether a budget of the pod would allow more once the pods that it expects are healthy, or are counted."""
        return any(
            budget.status.observed_generation < budget.metadata.generation
            or budget.status.expected_pods > max(budget.status.desired_healthy, budget.status.current_healthy)
            for budget in self._projection.cluster.budgets_of(pod)
        )

    def was_drawn_on(self, pod: Pod) -> bool:
        return any(self._drawn_on[name_of(budget)] > 0 for budget in self._projection.cluster.budgets_of(pod))

    def reserve(self, move: Move) -> None:
        for budget in self._applying(move):
            self._spent[name_of(budget)] += 1
            self._drawn_on[name_of(budget)] += 1

    def release(self, move: Move) -> None:
        for budget in self._applying(move):
            self._spent[name_of(budget)] -= 1
            self._drawn_on[name_of(budget)] -= 1

    def begin_wave(self) -> None:
        self._spent.clear()

    def _applying(self, move: Move) -> list[Budget]:
        pod = move.pod
        if move.method == "surge" or not pod.active or pod.status.phase == "Pending":
            return []
        budgets = self._projection.cluster.budgets_of(pod)
        if len(budgets) == 1 and not pod.status.ready:
            spec, status = budgets[0].spec, budgets[0].status
            if (
                spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
                or status.current_healthy >= status.desired_healthy > 0
            ):
                return []
        return budgets

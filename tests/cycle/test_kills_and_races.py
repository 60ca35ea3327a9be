"""What must hold however jobs are killed and however they race, while pods fail at random."""

import random
from collections import Counter

import pytest

from descheduler.cluster.objects import POD
from descheduler.paper.pods import CRASHED, READY, Behaviour
from tests.support import builders as b
from tests.support.theatre import NEVER_READY, Theatre


def scene(rng):
    """Two nodes are retired. The scheduler likes `large` best, so spreading replicas takes steering."""
    nodes = [b.node(f"old-{n}", taints=[f"k{n}"]) for n in (0, 1)] + [
        b.node("large", cpu="64", memory="256Gi"),
        *b.nodes(3),
    ]
    wanted = {f"app{number}": rng.choice([1, 1, 1, 2, 2, 3, 5, 8]) for number in range(rng.randint(2, 6))}
    objects = []
    for app, replicas in wanted.items():
        places = rng.choices(["old-0", "old-1", "large"], k=replicas)
        kind = rng.choice(["Deployment", "StatefulSet", "Database"]) if replicas > 1 else "Deployment"
        objects.append(b.deployment(app, *places) if kind == "Deployment" else b.replicas(app, *places, owner=kind))
    return [nodes, objects], wanted


def policy_for(rng, most):
    return b.policy(
        RemovePodsViolatingNodeTaints=rng.choice([{}, {"includedTaints": ["k0"]}, {"includedTaints": ["k1"]}]),
        RemoveDuplicates={},
        placement={"mode": "Enforce", "steer": True},
        disruption={
            "maxUnavailable": most,
            "waitForReady": rng.choice(["30s", "2m"]),
            "loneReplica": "Surge",
            "soak": rng.choice(["0s", "30s"]),
        },
    )


class Oracle:
    """It decides each new pod's fate, breaks old pods now and then, and counts Ready pods at every eviction."""

    def __init__(self, theatre, rng, wanted, most):
        self._theatre, self._rng, self._wanted, self._most = theatre, rng, wanted, most
        self._failure_rate, self._fates = rng.choice([0, 0.15, 0.5]), {}
        self.doomed, self.breaches = Counter(), []
        theatre.paper.behaviour_of, theatre.before_move, theatre.as_time_passes = self._fate, self._check, self._disturb

    def heal(self):
        self._theatre.as_time_passes = lambda: None
        for pod in [pod for pod in self._theatre.cluster.pods if not pod.is_on_paper and pod.status is CRASHED]:
            self._theatre.change(POD, pod, status=READY)

    def _fate(self, pod):
        if pod.uid not in self._fates:
            move = next(each for each in reversed(self._theatre.moves) if each.pod.labels["app"] == pod.labels["app"])
            # Only a move that took a Ready pod can fail, so the others' replacements are spared.
            all_were_ready = all(
                each.pod.serving for each in self._theatre.moves if each.workload.name == move.workload.name
            )
            fails = pod.is_on_paper and all_were_ready and self._rng.random() < self._failure_rate
            self.doomed[pod.labels["app"]] += fails
            self._fates[pod.uid] = (
                NEVER_READY if fails else Behaviour(self._rng.uniform(1, 20), self._rng.uniform(0, 5))
            )
        return self._fates[pod.uid]

    def _check(self, move):
        app = move.pod.labels["app"]
        wanted, ready = self._wanted[app], [pod.uid for pod in self._theatre.ready(app)]
        may_be_down = self._most if isinstance(self._most, int) else max(1, wanted * int(self._most[:-1]) // 100)
        if move.method == "evict" and move.pod.uid in ready and len(ready) - 1 < max(1, wanted - may_be_down):
            self.breaches.append(f"{move.pod} went with {len(ready)} of {wanted} Ready")

    def _disturb(self):
        old = [pod for pod in self._theatre.cluster.pods if not pod.is_on_paper and pod.live]
        if old and self._rng.random() < 0.04:
            pod = self._rng.choice(old)
            self._theatre.change(POD, pod, status=CRASHED if pod.status.ready else READY)


def play(seed):
    rng = random.Random(seed)
    (objects, wanted), most = scene(rng), rng.choice(["25%", "50%", 1, 2])
    theatre, jobs = Theatre(objects, seed), []
    oracle = Oracle(theatre, rng, wanted, most)
    for _ in range(rng.randint(1, 6)):
        for _ in range(rng.choice([1, 2])):
            last_step, how = rng.randint(1, rng.choice([12, 60])), rng.choice(["killed", "killed", "signalled", None])
            ending = {how: lambda job, last_step=last_step: job.steps >= last_step} if how else {}
            theatre.take_back_faults = rng.choice([0, 0, 2])
            jobs.append(theatre.start(policy_for(rng, most), timeout=rng.choice([None, None, 15]), **ending))
        theatre.play(rng.choice([1, 20, 200]))
        if rng.random() < 0.7:
            theatre.play()
    theatre.play()
    oracle.heal()
    theatre.take_back_faults = 0
    reports = [job.report for job in jobs if job.report] + [theatre.run(policy_for(rng, most))]
    theatre.play(30)
    return theatre, oracle, wanted, reports


@pytest.mark.parametrize("first_seed", range(0, 120, 60))
def test_no_kill_and_no_race_does_harm_or_hides_a_failure(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 60):
        theatre, oracle, wanted, reports = play(seed)
        assert oracle.breaches == [], seed
        assert [
            report.bug or each.message for report in reports for each in report.problems if each.kind == "plugin"
        ] == []
        failures = [each.pod for report in reports for each in report.failures if each.kind == "replacement"]
        assert Counter(pod.removeprefix("shop/").partition("-")[0] for pod in failures) == +oracle.doomed, seed
        assert {app: len(theatre.pods(app)) for app in wanted} == wanted, f"{seed}: a surge is half done"
        assert theatre.cluster.nodes.steering_taints == {}, seed
        assert [move.pod for move in theatre.history.moves.values() if move.is_open] == [], seed
        seen.update(failures=len(failures), undone=len(theatre.taken_back), moves=len(theatre.moves))
        seen.update(
            steered=sum(bool(each.steered) for each in reports), adopted=sum(bool(each.adopted) for each in reports)
        )
    assert min(seen.values()) >= 3, f"the scenes have grown too tame to show anything: {seen}"

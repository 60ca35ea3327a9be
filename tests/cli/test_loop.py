"""Standing in for upstream: its arguments and its role, the loop, health, and leader election."""

import socket
import ssl
import time
from datetime import datetime

import pytest
import urllib3

from descheduler.kube.event_notes import micro_time
from tests.support import builders as b
from tests.support.control_plane import path_of
from tests.support.programs import free_port, until
from tests.support.servers import Exchange, status
from tests.support.upstream import UPSTREAM_ROLE

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
LEASE = b.resource("coordination.k8s.io/v1", "Lease", "descheduler", "kube-system")
QUICK = ["--descheduling-interval=300ms", "--secure-port=0"]
ELECTED = [*QUICK, "--leader-elect", "--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=2s"]
ELECTED.append("--leader-elect-retry-period=300ms")


def get(port, path):
    try:
        return urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False, timeout=5).request(
            "GET", f"https://127.0.0.1:{port}{path}"
        )
    except urllib3.exceptions.HTTPError:
        return None


def holder(plane):
    return plane.request("GET", path_of(LEASE)).json().get("spec", {}).get("holderIdentity")


@pytest.fixture(autouse=True)
def no_lease(plane):
    plane.remove(LEASE)


@pytest.mark.xdist_group("port 10258")
@pytest.mark.parametrize(
    "arguments",
    [
        "--policy-config-file policy.yaml --v 3",
        "--policy-config-file policy.yaml --descheduling-interval 5m --v 3",
        "--policy-config-file=policy.yaml --v=3",
        "--policy-config-file=policy.yaml --descheduling-interval=5m --v=3 --leader-elect=true",
    ],
    ids=["CronJob and Job", "Deployment", "chart's CronJob", "chart's Deployment"],
)
def test_upstreams_arguments_run_with_upstreams_role_and_pass_its_probe(plane, proxy, cli, arguments):
    plane.add(b.nodes(), b.crashing(volumes=b.uses_claim("disk")))
    cli.write("policy.yaml", b.restart_policy())
    probes = []
    proxy.before("/eviction", lambda: probes.append(get(10258, "/healthz").status))
    job = cli.start(
        *arguments.split(), env=plane.pod_environment(plane.account(UPSTREAM_ROLE), cli.folder / "sa", proxy.url)
    )
    until(lambda: "Evicted 1" in job.out or job.process.poll() is not None)
    ended = job.stop() if "interval" in arguments else job.wait()
    assert (ended.code, probes, plane.evicted()) == (143 if "interval" in arguments else 0, [200], ["shop/web-0"])
    assert "unknown: it is forbidden to list persistentvolumes" in ended.out
    assert len(plane.events()) == 1


def test_each_cycle_reads_the_policy_anew_and_no_failure_ends_the_loop(plane, proxy, cli, start, collector):
    plane.add(b.nodes(), b.crashing(2))
    port = free_port()
    proxy.on("GET /version", status(403), times=1)
    flags = [*QUICK, f"--secure-port={port}", "--bind-address=127.0.0.1"]
    job = start(b.policy(RemoveFailedPods={}), *flags, env=collector.environment())
    until(lambda: [report["exitCode"] for report in job.reports()[:2]] == [3, 0])
    cli.write("policy.yaml", b.restart_policy(maxNoOfPodsToEvictTotl=1))
    until(lambda: job.reports()[-1]["exitCode"] == 2)
    assert ('did you mean "maxNoOfPodsToEvictTotal"' in job.err, plane.evicted()) == (True, [])
    cli.write("policy.yaml", b.restart_policy(maxNoOfPodsToEvictTotal=1))
    labels = 'namespace="shop",node="n1",profile="default",result="success",strategy="RemovePodsHavingTooManyRestarts"'
    until(lambda: f"descheduler_pods_evicted_total{{{labels}}} 2.0" in get(port, "/metrics").data.decode())
    assert job.stop().code == 143
    traces = [report["traceId"] for report in job.reports()]
    assert traces == [span.trace_id.hex() for span in collector.spans if span.name == "cycle"]
    assert len(set(traces)) == len(traces)


def test_health_answers_during_a_long_cycle_and_fails_once_it_is_stuck(plane, start, outside_package):
    plane.add(b.nodes(), b.crashing())
    port, policy = free_port(), b.policy({"name": "a", "plugins": {"deschedule": {"enabled": ["Hangs"]}}})
    flags = [f"--secure-port={port}", "--bind-address=127.0.0.1", "--descheduling-interval=1h", "--disable-metrics"]
    job = start(policy, *flags, "--timeout=3s", "--request-timeout=1s", env=outside_package)
    until(lambda: "starting a cycle" in job.err)
    with socket.create_connection(("127.0.0.1", port)):  # A client that never says anything.
        assert (get(port, "/healthz").data, get(port, "/metrics").status) == (b"ok", 404)
    until(lambda: get(port, "/healthz").status == 500)


def test_the_given_certificate_and_cipher_suite_are_served(plane, start):
    port = free_port()
    files = [f"--tls-cert-file={plane.ca}", f"--tls-private-key-file={plane.pem}", "--bind-address=127.0.0.1"]
    start(
        b.restart_policy(),
        *QUICK,
        f"--secure-port={port}",
        *files,
        "--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    )
    until(lambda: get(port, "/healthz"))
    context = ssl.create_default_context(cafile=plane.ca)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1") as secured:
        assert secured.cipher()[0] == "ECDHE-RSA-AES128-GCM-SHA256"


def test_of_two_replicas_one_evicts_and_the_other_takes_over_when_it_is_killed(plane, start):
    plane.add(b.nodes(), b.crashing())
    pair = [start(b.restart_policy(), *ELECTED) for _ in range(2)]
    leader = until(lambda: next((job for job in pair if len(job.reports()) > 3), None))
    (standby,) = set(pair) - {leader}
    assert (standby.reports(), plane.evicted()) == ([], ["shop/web-0"])
    leader.process.kill()
    plane.add(b.crashing(1, "api"))
    until(lambda: any(report["evictions"] for report in standby.reports()))
    assert plane.evicted() == ["shop/web-0", "shop/api-0"]
    assert (standby.stop().code, holder(plane)) == (143, "")


def test_a_lease_that_another_program_renews_is_respected_whatever_its_clock_says(plane, start):
    plane.create(LEASE | {"spec": {"holderIdentity": "upstream_1", "leaseDurationSeconds": 3}})
    job = start(b.restart_policy(), *ELECTED)
    for _ in range(12):
        plane.call("PATCH", path_of(LEASE), {"spec": {"renewTime": "2001" + micro_time()[4:]}})
        time.sleep(0.4)
    assert (job.reports(), holder(plane)) == ([], "upstream_1")
    until(job.reports)
    assert plane.call("GET", path_of(LEASE))["spec"]["leaseTransitions"] == 1


def test_a_leader_that_cannot_renew_stops_evicting_before_its_lease_expires(plane, proxy, start):
    plane.add(b.nodes(), b.crashing(30))
    job = start(b.restart_policy(), *ELECTED, "--client-connection-qps=4", "--client-connection-burst=4")
    until(plane.evicted)
    proxy.on("/leases", Exchange.stall)
    (report,) = until(job.reports)
    renewed = plane.call("GET", path_of(LEASE))["spec"]["renewTime"]
    last = plane.eviction_requests()[-1]["requestReceivedTimestamp"]
    assert (datetime.fromisoformat(last) - datetime.fromisoformat(renewed)).total_seconds() < 4
    assert "the Lease could not be renewed" in report["failures"][0]["message"]

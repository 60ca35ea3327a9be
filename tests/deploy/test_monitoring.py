"""The alerts and the dashboard, with real Prometheus."""

import json
import re
import subprocess
from contextlib import suppress

import pytest
import urllib3

from tests.support import builders as b
from tests.support.programs import ROOT, find, free_port, until

FILES = ROOT / "charts/descheduler/files"


def test_the_alert_rules():
    command = [find("promtool"), "test", "rules", ROOT / "tests/deploy/alert-tests.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def prometheus(tmp_path, plane, start):
    """It scrapes a job that loops. The result asks it a query."""
    plane.add(b.nodes(), b.crashing())
    port, address = free_port(), f"127.0.0.1:{free_port()}"
    start(b.restart_policy(), f"--secure-port={port}", "--bind-address=127.0.0.1", "--descheduling-interval=1h")
    job = {"job_name": "descheduler", "scheme": "https", "tls_config": {"insecure_skip_verify": True}}
    job |= {"scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))

    def series_of(query):
        with suppress(urllib3.exceptions.HTTPError, ValueError):
            reply = urllib3.request("GET", f"http://{address}/api/v1/query", fields={"query": query}, retries=False)
            return reply.json()["data"]["result"]

    command = [find("prometheus"), f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: series_of("descheduler_last_exit_code"))
            yield series_of
        finally:
            process.kill()


def test_every_query_of_the_dashboard_and_every_metric_of_the_alerts_has_data(prometheus):
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$job", ".*") for panel in panels for target in panel["targets"]]
    metrics = set(re.findall(r"descheduler_\w+", (FILES / "alerts.yaml").read_text()))
    assert queries and metrics
    for query in [*queries, *metrics]:
        by_outcome = "outcome" in query or query == "descheduler_last_cycle_moves"
        assert len(prometheus(query)) == (7 if by_outcome else 1), query

"""Builds the image with buildah, on a base made by debootstrap, and runs a real cycle from it as its own user."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from descheduler import __version__
from tests.support import builders as b
from tests.support.programs import ROOT, find

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildah")
    storage = ["--storage-driver=vfs", f"--root={folder}/root", f"--runroot={folder}/run"]

    def call(*arguments):
        done = subprocess.run([find("buildah"), *storage, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
        return done.stdout.strip()

    yield call
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def container(buildah):
    base = buildah("from", "scratch")
    root = Path(buildah("mount", base))
    packages = "--include=python3,python3-venv,python3-pip,python-is-python3,ca-certificates"
    subprocess.run(
        [find("debootstrap"), "--variant=minbase", packages, "bookworm", root], check=True, capture_output=True
    )
    shutil.rmtree(root / "var/cache/apt/archives")
    shutil.copy(CERTIFICATES, root / CERTIFICATES[1:])  # So that pip trusts whatever this machine does.
    buildah("config", f"--env=PIP_CERT={CERTIFICATES}", f"--env=PATH={os.defpath}", base)
    buildah("commit", "--rm", base, "localhost/base")
    options = ["--isolation=chroot", "--pull-never", "--build-arg=PYTHON=localhost/base", "--tag=localhost/descheduler"]
    buildah("build", *options, "--file", ROOT / "Containerfile", ROOT)
    print("\n" + buildah("images", "--format={{.Name}} {{.Size}}"))
    return buildah("from", "--pull-never", "localhost/descheduler")


def test_it_runs_a_cycle_as_its_own_user_with_only_a_service_account(buildah, container, plane, tmp_path):
    plane.add(b.nodes(), b.crashing(2))
    plane.pod_environment(plane.tokens["job"], account := tmp_path / "account")
    (account / "policy.json").write_text(json.dumps(b.restart_policy(placement={"mode": "Enforce"})))
    mounted = "/account"  # Under chroot isolation, buildah cannot mount through the link /var/run.
    server = [
        f"--env=DESCHEDULER_SERVICE_ACCOUNT_DIR={mounted}",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={plane.url.rpartition(':')[2]}",
    ]
    run = ["run", "--isolation=chroot", f"--volume={account}:{mounted}:ro", *server, container, "--"]
    assert buildah(*run, "id", "-u") == "65532"
    assert buildah(*run, "/bin/descheduler", "version") == f"descheduler {__version__}"
    flags = [f"--policy-config-file={mounted}/policy.json", "--secure-port=0", "-o=json"]
    report = json.loads(buildah(*run, "/bin/descheduler", *flags))
    assert (report["exitCode"], plane.evicted()) == (0, ["shop/web-0", "shop/web-1"])
    assert "Would evict" in buildah(*run, "/bin/descheduler", "demo", "-o=html")
    print("installed packages:", buildah(*run, "du", "-sm", "/opt/descheduler"))

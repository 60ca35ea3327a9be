"""What the process knows of itself when it runs in a pod."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from descheduler.cluster.pod import Pod

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def service_account_file(name: str) -> Path:
    return Path(os.environ.get("DESCHEDULER_SERVICE_ACCOUNT_DIR", _SERVICE_ACCOUNT), name)


def own_namespace() -> str | None:
    with suppress(OSError):
        return os.environ.get("POD_NAMESPACE") or service_account_file("namespace").read_text().strip()
    return None


def own_pod_test() -> Callable[[Pod], bool]:
    """Upstream's manifests don't set POD_NAME, but a pod's host name is its own name."""
    name = os.environ.get("POD_NAME") or (in_pod() and (os.environ.get("HOSTNAME") or socket.gethostname()))
    namespace = own_namespace()
    return lambda pod: name in (pod.name, pod.name[:63]) and namespace in (None, pod.namespace)

"""Loads the policy that a command is to act on."""

from dataclasses import replace

from msgspec import structs

from descheduler.cli.output import show_problems
from descheduler.errors import InputError
from descheduler.plugins.registry import catalog
from descheduler.policy.dialects.openshift import UNSET_PROMETHEUS_URL
from descheduler.policy.load import read_policy_file
from descheduler.policy.loaded import Policy
from descheduler.policy.model import Prometheus, url_fault


def load_policy(path: str, prometheus_url: str | None = None) -> tuple[Policy, str]:
    """The file's one policy, and the file's hash. Warnings are shown; errors are raised."""
    if prometheus_url and (fault := url_fault(prometheus_url)):
        raise InputError(f"--prometheus-url: {fault}")
    file = read_policy_file(path, catalog(), prometheus_url)
    policy = file.runnable()
    show_problems(file.checked)
    return _with_prometheus_at(policy, prometheus_url) if prometheus_url else policy, file.sha256


def prometheus_of(policy: Policy) -> Prometheus | None:
    provider = policy.settings.prometheus()
    if provider and provider.url == UNSET_PROMETHEUS_URL:
        raise InputError("this KubeDescheduler reads Prometheus; say where that is with --prometheus-url")
    return provider


def _with_prometheus_at(policy: Policy, url: str) -> Policy:
    providers = tuple(
        structs.replace(each, prometheus=each.prometheus and structs.replace(each.prometheus, url=url))
        for each in policy.settings.metrics_providers
    )
    return replace(policy, settings=structs.replace(policy.settings, metrics_providers=providers))

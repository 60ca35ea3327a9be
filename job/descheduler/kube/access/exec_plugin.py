"""Runs a kubeconfig's credential plugin, such as `aws eks get-token` or `kubelogin`."""

import io
import os
import subprocess
import sys
import threading
from typing import Any

import msgspec

from descheduler.cluster.records import Time
from descheduler.errors import ClusterError
from descheduler.kube.access.kubeconfig import ExecEntry, Kubeconfig


class ExecStatus(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Time | None = None


class _ExecCredential(msgspec.Struct):
    status: ExecStatus


def run_exec_plugin(plugin: ExecEntry, config: Kubeconfig) -> ExecStatus:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise _failed("it must be able to ask questions, but standard input is not a terminal")
    command = str(config.user_file.parent.absolute() / plugin.command) if os.sep in plugin.command else plugin.command
    environment = os.environ | {str(each.get("name")): str(each.get("value", "")) for each in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = _request(plugin, config, interactive)
    try:
        process = subprocess.Popen(
            [command, *map(str, plugin.args)],
            env=environment,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        raise _failed(
            f"cannot run {plugin.command}: {getattr(error, 'strerror', error)}. {plugin.install_hint}".strip()
        ) from error
    assert process.stdout and process.stderr
    said: list[str] = []
    relay = threading.Thread(target=_pass_on, args=(process.stderr, said), daemon=True)
    relay.start()
    with process.stdout:
        output = process.stdout.read()
    code = process.wait()
    relay.join(1)
    if code:
        raise _failed(f"{plugin.command} exited with {code}: {' '.join(''.join(said).split())[-300:]}")
    try:
        status = msgspec.json.decode(output, type=_ExecCredential).status
    except ValueError as error:
        raise _failed(f"{plugin.command} printed no ExecCredential: {error}") from error
    if not (status.token or (status.client_certificate_data and status.client_key_data)):
        raise _failed(f"{plugin.command} gave neither a token nor a certificate with its key")
    return status


def _request(plugin: ExecEntry, config: Kubeconfig, interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        cluster = msgspec.to_builtins(config.cluster)
        own = [each for each in cluster.pop("extensions") if each.get("name") == "client.authentication.k8s.io/exec"]
        spec["cluster"] = {key: value for key, value in cluster.items() if value and key != "certificate-authority"}
        spec["cluster"] |= {"config": own[0].get("extension")} if own else {}
    return msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).decode()


def _pass_on(stream: io.BufferedReader, said: list[str]) -> None:
    """Its prompts, such as a device code to type into a browser, must reach the user while it waits."""
    with stream:
        while chunk := stream.read1():
            said[:] = [*said[-8:], chunk.decode(errors="replace")]
            print(said[-1], end="", file=sys.stderr, flush=True)


def _failed(cause: str) -> ClusterError:
    return ClusterError(f"the kubeconfig's credential plugin failed: {cause}")

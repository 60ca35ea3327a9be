"""A kubeconfig's older `auth-provider`, through the `kubernetes` package, which takes long to import."""

import base64
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import certifi
from kubernetes.client import Configuration
from kubernetes.config.kube_config import KubeConfigLoader
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from descheduler.errors import ClusterError, describe
from descheduler.files import file_in_memory
from descheduler.kube.access.kubeconfig import AuthProviderEntry, Kubeconfig, unusable

_RENEWED_KEYS = ("id-token", "refresh-token", "access-token", "expiry")


def auth_provider_token(provider: AuthProviderEntry, config: Kubeconfig) -> str:
    """Renews the token if it has expired, and saves the new one, since a refresh token often works only once."""
    if provider.name not in ("oidc", "gcp"):
        raise unusable(config.user_file, f'kubectl has dropped the auth-provider "{provider.name}"; use an exec plugin')
    settings = dict(provider.config)
    try:
        with ExitStack() as files:
            # Given no CA, the package would not check the identity provider's certificate at all.
            authority = base64.b64decode(settings.pop("idp-certificate-authority-data", ""))
            trusted = files.enter_context(file_in_memory(authority)) if authority else os.environ.get("SSL_CERT_FILE")
            settings = {"idp-certificate-authority": trusted or certifi.where(), "client-secret": ""} | settings
            token = _token_of({"auth-provider": {"name": provider.name, "config": settings}}, config.cluster.server)
    except Exception as error:  # The package lets out whatever its HTTP and OAuth libraries raise.
        raise ClusterError(f"cannot renew the kubeconfig's {provider.name} token: {describe(error)}") from error
    if renewed := {key: settings[key] for key in _RENEWED_KEYS if settings.get(key) != provider.config.get(key)}:
        provider.config |= renewed
        _save(config.user_file, config.user_name, renewed)
    if not token:
        raise ClusterError(f"the kubeconfig's {provider.name} auth-provider has no usable token; log in again")
    return token


def _token_of(user: dict[str, Any], server: str) -> str:
    context = {"name": "only", "context": {"cluster": "only", "user": "only"}}
    document = {"contexts": [context], "clusters": [{"name": "only", "cluster": {"server": server}}]}
    configuration = Configuration()
    KubeConfigLoader(document | {"users": [{"name": "only", "user": user}]}, "only").load_and_set(configuration)
    return str(next(iter(configuration.api_key.values()), "")).removeprefix("Bearer ")


def _save(path: Path, user_name: str, renewed: dict[str, Any]) -> None:
    yaml, target = YAML(), path.resolve()
    try:
        document = yaml.load(target)
        entry = next(each for each in document["users"] if str(each.get("name")) == user_name)
        entry["user"]["auth-provider"].setdefault("config", {}).update(renewed)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=target.parent, delete=False) as draft:
            yaml.dump(document, draft)
        os.replace(draft.name, target)
    except (OSError, YAMLError, LookupError, StopIteration) as error:
        raise ClusterError(f"{path}: cannot save the renewed token: {describe(error)}") from error

"""Connections to a server: its TLS settings, and the proxy that Go programs would choose for it."""

import ipaddress
import os
import socket
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from descheduler.errors import KubeconfigError

_CONNECTIONS = 48  # Evictions or taints in flight, watches, and the threads that write Events.


def tls_context(*, authority: bytes | None = None, verify: bool = True) -> ssl.SSLContext:
    """Python 3.13's default context refuses a CA without key identifiers, as older clusters have. This one doesn't."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags = (context.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # It was asked for; kubectl is silent too.
    elif authority:
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        import certifi

        context.load_default_certs()
        context.load_verify_locations(certifi.where())
    return context


def pool_manager(
    url: str, context: ssl.SSLContext, *, proxy_url: str = "", server_name: str = ""
) -> urllib3.PoolManager:
    """An explicit `proxy_url` is used whatever NO_PROXY says."""
    options: dict[str, Any] = {"maxsize": _CONNECTIONS, "ssl_context": context, "cert_reqs": context.verify_mode}
    options |= {"server_hostname": server_name} if server_name and url.startswith("https") else {}
    proxy = proxy_url or proxy_from_environment(url)
    if not proxy:
        return urllib3.PoolManager(socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)], **options)
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        address, _ = parts.netloc.rpartition("@")[2], parts.port
    except ValueError as error:
        raise KubeconfigError("the proxy's address is not a URL such as http://proxy.example.com:3128") from error
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if parts.scheme in ("socks5", "socks5h"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # Go lets the proxy resolve the name in either case.
        return SOCKSProxyManager(f"socks5h://{address}", user or None, password or None, **options)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise KubeconfigError(f'cannot use a proxy of the scheme "{parts.scheme}"; use http, https or socks5')
    headers = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}") if user else None
    options |= {"proxy_ssl_context": context} if parts.scheme == "https" else {}
    return urllib3.ProxyManager(f"{parts.scheme}://{address}", proxy_headers=headers, **options)


def proxy_from_environment(url: str) -> str | None:
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    exempt = ["localhost", "127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(",")]
    if any(_exempts(pattern.strip(), host, port) for pattern in exempt):
        return None
    return _variable(f"{parts.scheme.upper()}_PROXY") or None


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _exempts(pattern: str, host: str, port: int) -> bool:
    """`example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only the subdomains."""
    pattern = pattern.removesuffix(f":{port}") if pattern.count(":") == 1 or pattern.startswith("[") else pattern
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(pattern.strip("[]"), strict=False)
    if pattern == "*" or not pattern:
        return pattern == "*"
    return host == pattern or host.endswith("." + pattern.removeprefix("*").removeprefix("."))

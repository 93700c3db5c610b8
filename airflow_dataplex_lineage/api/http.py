"""Plain HTTP requests under a deadline, with the proxy and the certificates that Google's clients would use."""

from __future__ import annotations

import os
import re
import ssl
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import urllib3

from airflow_dataplex_lineage import __version__
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError

USER_AGENT = f"airflow-dataplex-lineage/{__version__}"
_POOL_SIZE = 64
_LONGEST_RETRY_AFTER = 300.0
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
# In certifi's file, each certificate follows comments that start with its issuer.
_LABELLED_ROOT = re.compile(rb"# Issuer: .*\n(?:#.*\n)*" + _CERTIFICATE.pattern.encode())


class Response(NamedTuple):
    """A whole HTTP response."""

    status: int
    data: bytes
    headers: Mapping[str, str]

    @property
    def retry_after(self) -> float:
        """The seconds that the server asked us to wait, up to five minutes, or 0."""
        try:
            return min(_LONGEST_RETRY_AFTER, urllib3.Retry().parse_retry_after(self.headers["Retry-After"]))
        except (KeyError, ValueError, OverflowError, urllib3.exceptions.InvalidHeader):
            return 0.0


class HttpClient:
    """Open connections, by host. It is thread-safe, and must not be carried across a fork."""

    def __init__(self, *, use_proxy: bool = True) -> None:
        self._use_proxy = use_proxy
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._tls: ssl.SSLContext | None = None
        self._whole_bundle: Path | None = None
        self._has_loaded_all = False
        self._loading = threading.Lock()

    def request(
        self, verb: str, url: str, body: bytes | None, headers: Mapping[str, str], deadline: Deadline
    ) -> Response:
        """Make one request, with no retry or redirect.

        :raises OSError: No whole response came. It is a ``TimeoutError`` if the deadline passed.
        """
        sent = {"Accept-Encoding": "gzip", "User-Agent": USER_AGENT, **headers}
        # The deadline ends the wait. The socket's own timeout only frees it afterwards.
        timeout = deadline.left() + 1

        def exchange() -> Response:
            try:
                return send()
            except urllib3.exceptions.HTTPError as error:
                if "CERTIFICATE_VERIFY_FAILED" not in str(error) or not self._load_other_roots():
                    raise
                return send()

        def send() -> Response:
            answer = self._pool(url).urlopen(verb, url, False, body=body, headers=sent, timeout=timeout, retries=False)
            return Response(answer.status, answer.data, answer.headers)

        try:
            # A socket's timeout covers neither a stalled DNS look-up nor an answer that comes a byte at a time.
            return deadline.run(exchange, "waiting for an answer")
        except ServiceError:
            raise TimeoutError("it timed out") from None
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise OSError(network_failure(error)) from None

    def _pool(self, url: str) -> urllib3.PoolManager:
        host = "/".join(url.split("/", 3)[:3])
        if host not in self._pools:
            options: dict[str, Any] = {"ssl_context": self._tls_context()} if host.startswith("https:") else {}
            through_proxy = _proxy_pool(host, options) if self._use_proxy and _proxy_variables() else None
            pool = urllib3.PoolManager(maxsize=_POOL_SIZE, **options) if through_proxy is None else through_proxy
            self._pools.setdefault(host, pool)
        return self._pools[host]

    def _tls_context(self) -> ssl.SSLContext:
        """Trust the CA bundle, starting with Google's roots and any that the user added.

        Parsing all of certifi's would be one of an event's largest costs, so the rest wait until a server needs one.
        """
        import certifi

        with self._loading:
            if self._tls:
                return self._tls
            path = Path(os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or certifi.where())
            context = urllib3.util.create_urllib3_context()
            try:
                if likely := not path.is_dir() and _likely_roots(path.read_bytes()):
                    context.load_verify_locations(cadata=likely)
                    self._whole_bundle = path
                else:
                    context.load_verify_locations(*((None, path) if path.is_dir() else (path, None)))
            except OSError:
                remedy = "correct REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE"
                raise OSError(f"there are no CA certificates at {path}; {remedy}") from None
            self._tls = context
            return context

    def _load_other_roots(self) -> bool:
        """Trust the whole bundle from now on, and tell whether that is more than at first."""
        with self._loading:
            if self._tls and self._whole_bundle and not self._has_loaded_all:
                self._tls.load_verify_locations(self._whole_bundle)
                self._has_loaded_all = True
            return self._has_loaded_all


def _likely_roots(bundle: bytes) -> str:
    """Return a bundle's certificates without those that certifi lists for other issuers. Empty if it lists none."""
    issuers = (b"Google Trust Services", b"GlobalSign")
    kept, labelled = _LABELLED_ROOT.subn(lambda root: root[0] * any(name in root[0] for name in issuers), bundle)
    return "\n".join(_CERTIFICATE.findall(kept.decode("ascii", "ignore"))) if labelled else ""


def network_failure(error: BaseException) -> str:
    """Say why a request got no answer, in the operating system's words and not the HTTP library's."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    reasons = [link.strerror for link in chain if isinstance(link, OSError) and link.strerror]
    places = [place for link in chain for name in ("pool", "conn") if (place := getattr(link, name, None))]
    if not (reasons and places):
        return without_proxy_password(str(error))
    by_proxy = " through the proxy" * any(isinstance(link, urllib3.exceptions.ProxyError) for link in chain)
    return f"{places[0].host}:{places[0].port} cannot be reached{by_proxy} ({reasons[-1]})"


def without_proxy_password(text: str) -> str:
    """Hide the password of any configured proxy. HTTP libraries quote a proxy's URL when they cannot use it."""
    for proxy in _proxy_variables():
        password = proxy.split("://", 1)[-1].rpartition("@")[0].partition(":")[2]
        # A parser cuts an unescaped password at the first of these characters, and may quote just that piece.
        for piece in filter(None, (password, unquote(password), re.split(r"[/?#\\]", password)[0])):
            text = text.replace(f":{piece}", ":***")
    return text


def _proxy_variables() -> list[str]:
    return [os.environ[name] for name in os.environ if name.lower() in ("https_proxy", "http_proxy", "all_proxy")]


def _proxy_pool(host: str, options: Mapping[str, Any]) -> urllib3.PoolManager | None:
    """Let ``requests`` choose the proxy, as it does for Google's clients."""
    import requests  # Slow to import, and only needed behind a proxy.

    proxy = requests.utils.select_proxy(host, requests.utils.get_environ_proxies(host))
    if not proxy:
        return None
    if proxy.lower().startswith("https:"):
        options = {**options, "proxy_ssl_context": options.get("ssl_context")}
    adapter = requests.adapters.HTTPAdapter(pool_maxsize=_POOL_SIZE)
    pool: urllib3.PoolManager = adapter.proxy_manager_for(proxy if "://" in proxy else f"http://{proxy}", **options)
    return pool

"""What the warehouses behind an Airflow database connection have in common."""

from __future__ import annotations

import contextlib
import functools
import socket
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import urlsplit

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import DataplexLineageError, ServiceError
from airflow_dataplex_lineage.names import canonical, sendable_dataset
from airflow_dataplex_lineage.names.redaction import redact_namespace
from airflow_dataplex_lineage.warehouses.base import Database, Warehouse

T = TypeVar("T")

_DNS_SECONDS = 2
_SECONDS_TO_CLOSE = 2


class DriverCalls:
    """Makes the calls on one database connection, one at a time. A driver has no time limit of its own."""

    def __init__(self, database: Database, deadline: Deadline) -> None:
        self._database, self._deadline = database, deadline
        self._lock = threading.RLock()

    def run(self, work: Callable[[], T]) -> T:
        """Return the result by the deadline, or raise ``ServiceError``."""
        return self._run(work, self._deadline)

    def close(self, work: Callable[[], object]) -> None:
        """Close the connection, unless an earlier call still hangs on it."""
        with contextlib.suppress(ServiceError):
            self._run(work, Deadline(_SECONDS_TO_CLOSE))

    def _run(self, work: Callable[[], T], deadline: Deadline) -> T:
        def locked() -> T:
            with self._lock:
                return work()

        server = redact_namespace(self._database.namespace)
        try:
            # A call that was abandoned on the task's own connection could later undo the task's next statement.
            if self._database.is_borrowed and deadline.left():
                return locked()
            return deadline.run(locked, f"reading the catalogue of {server}")
        except DataplexLineageError:
            raise
        except Exception as error:  # Drivers share no class of error.
            transient = bool({"OperationalError", "InterfaceError"} & {cls.__name__ for cls in type(error).__mro__})
            cause = f"{server} did not answer the audit: {' '.join(str(error).split()).rstrip('.')}."
            raise ServiceError(cause, "Check the connection, then try again.", transient=transient) from error


class DatabaseWarehouse(Warehouse):
    """A database server. Its tables are named as the OpenLineage provider names them for the same connection."""

    def __init__(self, database: Database, connection: ApiSession, deadline: Deadline) -> None:
        super().__init__(connection, deadline)
        self.database = database
        self.namespace = self._aliased(database.namespace)

    @property
    def server_id(self) -> str:
        """The same for all connections to one server, as far as that can be told. It may raise ``ServiceError``."""
        return min([_fqn_start(self.namespace), *self._other_starts])

    def own_name(self, name: str) -> str | None:
        """Return an FQN as this connection spells it, or ``None`` if it is not on this server."""
        own = _fqn_start(self.namespace)
        if name.startswith((own, f"custom:{self.namespace}/")):  # The second is for a name with a dot of its own.
            return name
        if name.partition(":")[0] != own.partition(":")[0]:
            return None
        return next((own + name.removeprefix(start) for start in self._other_starts if name.startswith(start)), None)

    def holds(self, name: str) -> bool:
        return self.own_name(name) is not None

    def aliases(self, name: str) -> Iterable[str]:
        own = _fqn_start(self.namespace)
        return [start + name.removeprefix(own) for start in self._other_starts if name.startswith(own)]

    def _aliased(self, namespace: str) -> str:
        return (self.settings.namespace_aliases or {}).get(namespace, namespace)

    @functools.cached_property
    def _other_starts(self) -> list[str]:
        """How an FQN starts if a connection reaches this server by its address or another of its host names."""
        url, hosts = urlsplit(self.database.namespace), []
        if host := url.hostname:
            with contextlib.suppress(OSError, ValueError, ServiceError):
                hosts = self.deadline.within(_DNS_SECONDS).run(lambda: _host_names(host), f"looking up {host}")
        namespaces = (self.database.namespace.replace(f"//{host}", f"//{other}") for other in hosts)
        return sorted({_fqn_start(self._aliased(namespace)) for namespace in namespaces} - {_fqn_start(self.namespace)})


@functools.cache
def _fqn_start(namespace: str) -> str:
    """Return what every FQN in an OpenLineage namespace starts with."""
    return canonical(sendable_dataset(namespace, "x.x").fqn).removesuffix("x.x")


def _host_names(host: str) -> list[str]:
    name, others, addresses = socket.gethostbyname_ex(host)
    found = [name, *others, *addresses]
    with contextlib.suppress(OSError):  # Many addresses have no reverse entry.
        name, others, _ = socket.gethostbyaddr(addresses[0])
        found += [name, *others]
    return found

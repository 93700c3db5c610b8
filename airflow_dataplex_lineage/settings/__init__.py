"""Every setting, once. An argument wins, then ``[dataplex_lineage]``, then Managed Airflow's environment."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow_dataplex_lineage.errors import InputError, suggest
from airflow_dataplex_lineage.settings import sources, values

_MANAGED = "Managed Airflow's environment"
_TEXTS = values.list_of(values.text)
# The audit must look where the transport writes, so a transport's own configuration fills these in.
_SHARED_WITH_TRANSPORT = (
    "project_id",
    "location",
    "gcp_conn_id",
    "impersonation_chain",
    "quota_project_id",
    "endpoint",
    "state",
    "spool",
    "namespace_aliases",
)


def _option(
    default: object, read: Callable[[object], object], example: str, description: str, added: str = "0.1.0"
) -> Any:
    """Declare a setting. ``added`` is the release that first had it."""
    metadata = {"read": read, "example": example, "description": description, "added": added}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """Validated settings. Build them with :meth:`resolve`."""

    # The service
    project_id: str | None = _option(
        None, values.project, "my-project", "The project, by id or number, that stores lineage and runs searches."
    )
    location: tuple[str, ...] = _option(
        (),
        values.list_of(values.location),
        "us,us-central1",
        "One location or several. Lineage is written to the first, and searched in all.",
    )
    gcp_conn_id: str | None = _option(None, values.text, "google_cloud_default", "The Google Cloud connection to use.")
    impersonation_chain: tuple[str, ...] = _option(
        (), _TEXTS, "lineage@my-project.iam.gserviceaccount.com", "Service accounts to act as, the final one last."
    )
    quota_project_id: str | None = _option(None, values.project, "my-project", "The project that calls are billed to.")
    endpoint: str | None = _option(
        None, values.text, "regional", "`regional` for each location's own endpoint, or a host that serves the API."
    )
    requests_per_minute: int | None = _option(
        None, values.whole(), "5000", "Your quota, if it is not the documented one. Bulk work stays under it."
    )
    namespace_aliases: Mapping[str, str] | None = _option(
        None,
        values.mapping,
        '{"postgres://replica:5432": "postgres://db:5432"}',
        "A JSON object that renames OpenLineage namespaces, such as a replica's to its primary's.",
    )

    state: str | None = _option(
        None,
        values.text,
        "gs://my-bucket/lineage",
        "A folder or gs:// URL for what the provider remembers.",
        added="0.2.0",
    )

    # Delivery
    spool: str | None = _option(None, values.text, "gs://my-bucket/spool", "A folder or gs:// URL for unsent events.")
    spool_max_mb: float = _option(1024, values.positive, "4096", "The most megabytes that the spool may hold.")
    send_timeout: float = _option(
        2.5, values.positive, "5", "The most seconds that a task spends on sending one event, with its retries."
    )
    facets: tuple[str, ...] = _option((), _TEXTS, "sql,ownership", "Facets to send besides those the service uses.")
    column_links: bool = _option(False, values.switch, "true", "Also write column lineage as native column links.")

    # The audit
    evidence: tuple[str, ...] | None = _option(
        None, values.evidence, "lineage,views", "The sources of evidence to ask. The default is every one that applies."
    )
    ignore: tuple[str, ...] = _option((), _TEXTS, "shop.sandbox.*", "Globs of names that do not count as consumers.")
    waivers: tuple[Any, ...] = _option(
        (), values.items, "/home/airflow/gcs/dags/waivers.yaml", "Waiver files, or their gs:// URLs."
    )
    manifests: tuple[Any, ...] = _option(
        (),
        values.items,
        "gs://my-bucket/dbt/manifest.json",
        "Compiled dbt and Dataform projects, as production runs them.",
        added="0.2.0",
    )
    since: datetime | timedelta | None = _option(
        None, values.past, "14d", "Set aside history from before this date or age."
    )
    projects: tuple[str, ...] = _option(
        (),
        values.list_of(values.project),
        "shop,shop-bi",
        "Projects whose views, jobs and scheduled queries are searched.",
    )
    dags: tuple[str, ...] = _option(
        (), _TEXTS, "/repo/dags", "Folders of DAGs to read in place of Airflow's own.", added="0.2.0"
    )
    job_history_days: int = _option(
        100, values.whole(180), "180", "How many days of BigQuery's job history are read, up to 180."
    )
    max_bytes_billed: int = _option(
        100 * 2**30, values.whole(), "10000000000", "The most bytes that BigQuery may bill for one query of an audit."
    )
    max_audit_bytes_billed: int = _option(
        2**40,
        values.whole(),
        "200000000000",
        "The most bytes that BigQuery may bill for all the queries of one audit.",
        added="0.2.0",
    )
    audit_timeout: float = _option(600, values.positive, "1800", "Seconds that an audit or a trace may take.")
    max_nodes: int = _option(
        250_000, values.whole(), "1000000", "How many tables and other names an audit or a trace may visit."
    )
    reports: str | None = _option(None, values.text, "gs://my-bucket/reports", "A folder or URL for full reports.")

    # The guard
    guard: str = _option(
        "off",
        values.one_of("off", "warn", "enforce"),
        "enforce",
        "`warn` audits the destructive steps of every DAG, `enforce` also stops them, and `off` does neither.",
    )
    guard_dags: tuple[str, ...] = _option(("*",), _TEXTS, "finance_*", "Globs of the DAG ids that the policy covers.")
    guard_exempt_dags: tuple[str, ...] = _option(
        (), _TEXTS, "sandbox_*", "Globs of the DAG ids that the policy leaves alone."
    )
    guard_gcs: bool = _option(False, values.switch, "true", "Let the policy guard Cloud Storage deletions too.")
    guard_replaced_tables: bool = _option(
        True, values.switch, "false", "Let the policy audit columns that vanish when a table is replaced."
    )

    # Safe drops
    receipts: str | None = _option(None, values.text, "gs://my-bucket/receipts", "A folder or URL for drop receipts.")
    backup_dataset: str | None = _option(None, values.text, "shop.backups", "The dataset that holds drop snapshots.")
    backup_days: int = _option(30, values.whole(), "90", "How many days a drop's snapshot is kept.")

    @classmethod
    def resolve(cls, **arguments: object) -> Settings:
        """Combine the arguments that are not ``None`` with the configuration, and validate the result."""
        transport = next(sources.our_transports(sources.configured_transport()), {})
        shared = {key: value for key, value in transport.items() if key in _SHARED_WITH_TRANSPORT}
        found = _read(sources.managed_airflow(), _MANAGED) | _read(shared, "[openlineage] transport")
        found |= _read(sources.airflow_section(sources.SECTION), f"[{sources.SECTION}]")
        return cls(**found | _read(arguments, "the arguments"))

    @classmethod
    def for_transport(cls, config: Mapping[str, object], on_error: Callable[[InputError], object]) -> Settings:
        """Combine a transport's own configuration with ``[dataplex_lineage]``.

        :param on_error: Takes each fault in that section, whose key is then passed over.
        """
        found = _read(sources.managed_airflow(), _MANAGED)
        for key, value in sources.airflow_section(sources.SECTION).items():
            try:
                found |= _read({key: value}, f"[{sources.SECTION}]")
            except InputError as error:
                on_error(error)
        return cls(**found | _read(config, "the transport's configuration"))

    def with_arguments(self, **arguments: object) -> Settings:
        """Return a copy in which the arguments that are not ``None`` replace their settings."""
        return dataclasses.replace(self, **_read(arguments, "the arguments"))

    def home(self) -> tuple[str, str]:
        """Return the project and the location that lineage is written to. Neither has a default."""
        if not self.project_id:
            raise missing_setting("project_id", "--project")
        if not self.location:
            raise missing_setting("location", "--location")
        return self.project_id, self.location[0]

    def state_location(self) -> str:
        """Return ``state``. By default it is in Managed Airflow's bucket, or else in Airflow's home folder."""
        return (self.state or sources.managed_state() or sources.local_state()).rstrip("/")

    def cutoff(self) -> datetime | None:
        """Return ``since`` as a moment."""
        return datetime.now(UTC) - self.since if isinstance(self.since, timedelta) else self.since


#: Each setting's field, by name.
OPTIONS = {option.name: option for option in dataclasses.fields(Settings)}


def missing_setting(key: str, flag: str) -> InputError:
    """Return the error for a setting that has no default and was not given."""
    return InputError(
        f"No {key} is set. Pass {key}= (or {flag} to the command), or set {key} in Airflow's [{sources.SECTION}] "
        f"section, for example to {OPTIONS[key].metadata['example'].partition(',')[0]}."
    )


def check_keys(given: Mapping[str, object], where: str) -> None:
    """Refuse a key that is no setting, and suggest the nearest."""
    for key in given:
        if key not in OPTIONS:
            raise InputError(f"Unknown setting {key!r} in {where}. {suggest(key, OPTIONS)}")


def _read(given: Mapping[str, object], where: str) -> dict[str, Any]:
    check_keys(given, where)
    found = {}
    for key, value in given.items():
        if value is not None and value != "":
            try:
                found[key] = OPTIONS[key].metadata["read"](value)
            except ValueError as error:
                raise InputError(f"Cannot use {key}={value!r} from {where}. {error}") from None
    return found


def transport_settings() -> list[Settings]:
    """Return the settings of each of our transports that Airflow is configured with."""
    return [Settings.resolve(**config) for config in sources.our_transports(sources.configured_transport())]

"""The services beside BigQuery that an audit asks: Data Transfer, Cloud Logging, the catalogue, and IAM."""

import operator
import re
from datetime import UTC, datetime

from tests.support.bigquery.errors import Refusal

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[()]|>=|<=|[=:<>]|[^\s()=:<>"]+')
_COMPARE = {"=": operator.eq, ":": operator.contains, ">=": operator.ge, ">": operator.gt, "<": operator.lt}
_METHODS = {
    "CREATE_READ_SESSION": "google.cloud.bigquery.storage.v1.BigQueryRead.CreateReadSession",
    "TABLEDATA_LIST_REQUEST": "google.cloud.bigquery.v2.TableDataService.List",
    "JOB": "google.cloud.bigquery.v2.JobService.InsertJob",
}


def route(path, body):
    """Return the method and the ids of a request for one of these services, or ``None`` for BigQuery's own."""
    if path == "/v2/entries:list":
        return "entries.list", (body["resourceNames"][0].removeprefix("projects/"),)
    if match := re.fullmatch(r"/v1/projects/([^/]+)/locations/([^/]+):lookupEntry", path):
        return "projects.lookupEntry", match.groups()
    if match := re.fullmatch(r"/v1/projects/([^/]+):testIamPermissions", path):
        return "projects.testIamPermissions", match.groups()
    if match := re.fullmatch(r"/v1/projects/([^/]+)/locations/([^/]+)/transferConfigs(?:/([^/]+))?", path):
        return f"transferConfigs.{'get' if match[3] else 'list'}", tuple(filter(None, match.groups()))
    return None


class OtherServices:
    def __init__(self, catalog):
        self._catalog = catalog
        self.transfer_configs, self.log_entries = [], []
        #: The catalogue's contacts, as e-mail addresses by ``project.dataset.table``.
        self.contacts = {}
        #: Such as ``bigquerydatatransfer`` or ``logging``.
        self.disabled_apis = set()
        #: The most scheduled queries or log entries in one answer.
        self.page_size = 1000
        #: How many pages with a token and no entries a search of the log gives first, as a slow one does.
        self.empty_log_pages = 0

    def serves(self, request):
        return request.method.split(".")[0] in ("entries", "projects", "transferConfigs")

    def answer(self, request):
        return getattr(self, "_" + request.method.replace(".", "_"))(request)

    def log_read(self, name, reason, user, time=None, columns=None, truncated=False):
        read = {"reason": reason} | ({"fields": list(columns)} if columns else {})
        payload = {
            "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
            "methodName": _METHODS[reason],
            "resourceName": "projects/{}/datasets/{}/tables/{}".format(*name),
            "authenticationInfo": {"principalEmail": user},
            "metadata": {"tableDataRead": read | ({"fieldsTruncated": True} if truncated else {})},
        }
        self.log_entries.append(
            {
                "logName": f"projects/{name[0]}/logs/cloudaudit.googleapis.com%2Fdata_access",
                "resource": {"type": "bigquery_dataset", "labels": {"project_id": name[0], "dataset_id": name[1]}},
                "timestamp": f"{time or datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
                "protoPayload": payload,
            }
        )

    def _require(self, api, project, permission):
        if api in self.disabled_apis:
            refusal = Refusal("accessNotConfigured", f"{api} has not been used in {project} or is disabled.", 403)
            refusal.details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "SERVICE_DISABLED"}]
            raise refusal
        self._catalog.require(project, permission)

    def _page(self, key, items, token, size):
        start = int(token or 0)
        end = start + min(size, self.page_size)
        page = {key: items[start:end]} if items[start:end] else {}
        return page | ({"nextPageToken": str(end)} if end < len(items) else {})

    def _transferConfigs_list(self, request):
        self._require("bigquerydatatransfer", request.project, "transfers.get")
        parent, source = "projects/{}/locations/{}/".format(*request.name), request.query.get("dataSourceIds")
        found = [
            {key: value for key, value in config.items() if key != "ownerInfo"}
            for config in self.transfer_configs
            if config["name"].startswith(parent) and source in (None, config["dataSourceId"])
        ]
        return self._page("transferConfigs", found, request.query.get("pageToken"), 1000)

    def _transferConfigs_get(self, request):
        self._require("bigquerydatatransfer", request.project, "transfers.get")
        name = "projects/{}/locations/{}/transferConfigs/{}".format(*request.name)
        return next(config for config in self.transfer_configs if config["name"] == name)

    def _projects_lookupEntry(self, request):
        self._require("dataplex", request.project, "entries.get")
        entry = request.query["entry"]
        group, _, resource = entry.partition("/entries/bigquery.googleapis.com/")
        project, dataset, table = resource.split("/")[1::2]
        location = self._catalog.dataset(project, dataset).location.lower()
        if group != f"projects/{project}/locations/{location}/entryGroups/@bigquery":
            raise Refusal("notFound", f"Entry {entry} was not found.", 404)
        emails = self.contacts.get(f"{project}.{dataset}.{table}", [])
        data = {"identities": [{"role": "owner", "name": email.partition("@")[0], "id": email} for email in emails]}
        return {"name": entry} | ({"aspects": {"1234.global.contacts": {"data": data}}} if emails else {})

    def _may_see_private_logs(self, project):
        return not {(project, "privateLogEntries.list"), (project, "*")} & self._catalog.denied

    def _projects_testIamPermissions(self, request):
        return {"permissions": request.body["permissions"]} if self._may_see_private_logs(request.project) else {}

    def _entries_list(self, request):
        """A caller who may list logs, but not private ones, gets an empty success."""
        self._require("logging", request.project, "logEntries.list")
        body, token = request.body, request.body.get("pageToken", "")
        if len(body["filter"]) > 20_000:
            raise Refusal("invalid", "The filter is longer than 20,000 characters.")
        if set(token) <= {"-"} and len(token) < self.empty_log_pages:
            return {"nextPageToken": token + "-"}
        conditions, oldest = _conditions(body["filter"]), datetime.now(UTC).timestamp() - 30 * 86400
        found = [
            entry
            for entry in self.log_entries
            if self._may_see_private_logs(request.project)
            and entry["logName"].startswith(f"projects/{request.project}/")
            and datetime.fromisoformat(entry["timestamp"]).timestamp() > oldest
            and all(_holds(entry, *condition) for condition in conditions)
        ]
        found.sort(key=lambda entry: entry["timestamp"], reverse=body.get("orderBy") == "timestamp desc")
        return self._page("entries", found, token.strip("-"), body.get("pageSize", 50))


def _conditions(text):
    """Read ``field=value AND field=(value OR value)``, the part of the filter language that is supported."""
    conditions = [[]]
    for token in _TOKEN.findall(text):
        if token == "AND":
            conditions.append([])
        elif token not in ("OR", "(", ")"):
            conditions[-1].append(token.strip('"'))
    return [(field.split("."), _COMPARE[comparison], values) for field, comparison, *values in conditions]


def _holds(entry, path, compare, values):
    for key in path:
        entry = entry.get(key, {})
    return isinstance(entry, str) and any(compare(entry, value) for value in values)

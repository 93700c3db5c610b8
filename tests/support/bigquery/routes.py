"""BigQuery's REST methods."""

import re

from tests.support.bigquery import limits
from tests.support.bigquery.access import Access
from tests.support.bigquery.catalog import name_of
from tests.support.bigquery.engine import Statement
from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.jobs import CALLER
from tests.support.bigquery.other_services import OtherServices
from tests.support.bigquery.values import columns_sql, millis, wire_row

_VERBS = {"GET": "get", "DELETE": "delete", "PATCH": "patch", "PUT": "patch", "POST": "insert"}
_LISTED = ("tableReference", "routineReference", "modelReference", "type", "routineType", "creationTime", "labels")


def method_name(verb, parts):
    """Name a request as Google's reference does, such as ``tables.get``. ``parts`` follow ``projects/P/``."""
    if parts[0] == "queries":
        return "jobs.query" if verb == "POST" else "jobs.getQueryResults"
    if parts[0] == "jobs" and len(parts) == 3:
        return f"jobs.{parts[2]}"
    if parts[-1].endswith("IamPolicy"):
        return f"{parts[2]}.{parts[-1].rpartition(':')[2]}"
    if parts[-1] == "rowAccessPolicies" and len(parts) == 5:
        return "rowAccessPolicies.list"
    if len(parts) == 5:
        return "tabledata.list" if parts[4] == "data" else f"tabledata.{parts[4]}"
    group = parts[2] if len(parts) > 2 else parts[0]
    return f"{group}.{'list' if verb == 'GET' and len(parts) % 2 else _VERBS[verb]}"


class Routes:
    def __init__(self, engine, jobs):
        self.engine, self.catalog, self.jobs = engine, engine.catalog, jobs
        self.access = Access(self.catalog)
        self.other_services = OtherServices(engine.catalog)
        #: The most items or rows in one answer.
        self.page_size = 10_000
        #: Refuse every call that does not go to a regional endpoint, as an organisation policy can.
        self.global_endpoint_blocked = False

    def answer(self, request):
        if self.other_services.serves(request):
            return self.other_services.answer(request)
        group, action = request.method.split(".")
        request.name = (*request.name[:-1], request.name[-1].removesuffix(f":{action}"))
        in_dataset = group in ("tables", "routines", "models")
        handler = getattr(self, f"_member_{action}" if in_dataset else f"_{group}_{action}", None)
        if not handler:
            raise Refusal("notImplemented", f"The stand-in has no {request.method}.", 501)
        if group in ("models", "routines") and not re.fullmatch(r"\w*", "".join(request.name[2:]), re.ASCII):
            raise Refusal("invalid", f'Invalid {group[:-1]} ID "{request.name[2]}".')
        self._check_endpoint(request, group)
        if group != "jobs":
            permission = {"insert": "create", "patch": "update"}.get(action, action)
            permission = {"datasets.list": "datasets.get", "tabledata.list": "tables.getData"}.get(
                request.method, f"{group}.{permission}"
            )
            self.catalog.require(request.project, permission)
        return handler(request, group) if in_dataset else handler(request)

    def _check_endpoint(self, request, group):
        """A regional endpoint serves only what is in its location."""
        if not request.region:
            if self.global_endpoint_blocked:
                raise Refusal("accessDenied", "Access to the global endpoint is restricted by an organization policy.")
        elif group == "jobs":
            asked = request.query.get("location") or (request.body or {}).get("jobReference", {}).get("location")
            if asked and asked.lower() != request.region:
                raise Refusal("invalid", f"Location {asked} does not match the endpoint's, {request.region}.")
        elif len(request.name) > 1 and self.catalog.dataset(*request.name[:2]).location != request.region:
            raise Refusal("notFound", "Not found: Dataset {}:{}".format(*request.name))

    def _span(self, request):
        asked = request.query.get("maxResults", (request.body or {}).get("maxResults", self.page_size))
        start = request.query.get("pageToken") or request.query.get("startIndex") or 0
        return int(start), min(int(asked), self.page_size)

    def _page(self, request, key, items, show, token="nextPageToken"):
        start, size = self._span(request)
        more = {token: str(start + size)} if size and start + size < len(items) else {}
        shown = [show(item) for item in items[start : start + size]]
        return {key: shown, **more} if shown else {}

    def _datasets_list(self, request):
        found = [d for (p, name), d in self.catalog.datasets.items() if p == request.project and name[0] != "_"]
        return {"kind": "bigquery#datasetList"} | self._page(request, "datasets", found, lambda item: item.resource)

    def _datasets_get(self, request):
        resource = self.access.shown(self.catalog.dataset(*request.name).resource, request.query)
        with_replicas = request.query.get("datasetView") == "BASIC_REPLICA_METADATA_VIEW"
        return {key: value for key, value in resource.items() if with_replicas or key != "replicas"}

    def _datasets_insert(self, request):
        name = request.body["datasetReference"]["datasetId"]
        self.access.check(request.body, request.query)
        return self.catalog.add_dataset(request.project, name, request.body).resource

    def _datasets_patch(self, request):
        resource = self.catalog.dataset(*request.name).resource
        self.access.check(request.body, request.query, resource.get("access", ()))
        return _patch(resource, request.body)

    def _datasets_delete(self, request):
        self.catalog.remove_dataset(*request.name, cascade=request.query.get("deleteContents", "").lower() == "true")

    def _member_list(self, request, group):
        entries = list(getattr(self.catalog.dataset(*request.name), group).values())
        page = self._page(request, group, entries, lambda e: {k: e.resource[k] for k in _LISTED if k in e.resource})
        return page | ({"kind": "bigquery#tableList", "totalItems": len(entries)} if group == "tables" else {})

    def _member_get(self, request, group):
        entry = self.catalog.get(request.name, group)
        if not entry.storage:
            return entry.resource
        count = self.engine.db.execute(f"SELECT count(*) FROM {entry.storage}").fetchone()[0]
        return entry.resource | {"numRows": str(count)}

    def _member_getIamPolicy(self, request, group):
        return self.access.get_policy(request, group)

    def _member_setIamPolicy(self, request, group):
        return self.access.set_policy(request, group)

    def _rowAccessPolicies_list(self, request):
        entry = self.catalog.get(request.name)
        policies = [
            {"rowAccessPolicyReference": entry.resource["tableReference"] | {"policyId": key}, "filterPredicate": sql}
            for key, sql in entry.row_policies.items()
        ]
        return self._page(request, "rowAccessPolicies", policies, dict)

    def _member_delete(self, request, group):
        self.catalog.remove(request.name, group)

    def _member_insert(self, request, group):
        body = request.body
        if group == "routines":
            return self.catalog.add((*request.name, body["routineReference"]["routineId"]), body, group).resource
        name = name_of(body["tableReference"])
        if definition := body.get("view") or body.get("materializedView"):
            fields = self.engine.fields_of(self.engine.translate(definition["query"], Statement(name[0])))
            kind = "VIEW" if body.get("view") else "MATERIALIZED_VIEW"
            return self.catalog.add(name, {"schema": {"fields": fields}, **body, "type": kind}).resource
        kind = "EXTERNAL" if body.get("externalDataConfiguration") else "TABLE"
        select = self.engine.no_rows(body.get("schema", {}).get("fields", []))
        return self.engine.store(name, select, body | {"type": kind}).resource

    def _member_patch(self, request, group):
        entry = self.catalog.get(request.name, group)
        if entry.storage and "schema" in request.body:
            before = {field["name"].lower() for field in entry.resource["schema"]["fields"]}
            after = {field["name"].lower(): field for field in request.body["schema"]["fields"]}
            if lost := sorted(before - after.keys()):
                message = f"Provided Schema does not match Table {entry.resource['id']}. Field {lost[0]} is missing"
                raise Refusal("invalid", f"{message} in new schema")
            if added := [field for name, field in after.items() if name not in before]:
                limits.check_new_columns(added)
                wider = f"FROM {entry.storage} UNION ALL BY NAME ({self.engine.no_rows(columns_sql(added))})"
                self.engine.execute(f"CREATE OR REPLACE TABLE {entry.storage} AS {wider}")
        self.catalog.version += 1
        return _patch(entry.resource, request.body)

    def _tabledata_list(self, request):
        result = Statement(request.project)
        self.engine.execute(f"FROM {self.catalog.get(request.name).storage}", result)
        self.other_services.log_read(request.name, "TABLEDATA_LIST_REQUEST", CALLER)
        return self._rows(request, result)

    def _rows(self, request, result):
        page = self._page(request, "rows", result.rows, lambda row: wire_row(row, result.fields), "pageToken")
        return page | {"totalRows": str(len(result.rows)), "schema": {"fields": result.fields}}

    def _jobs_insert(self, request):
        return self.jobs.insert(request.project, request.body)

    def _jobs_get(self, request):
        return self.jobs.get(*request.name, request.query.get("location"))

    def _jobs_cancel(self, request):
        return {"job": self._jobs_get(request)}

    def _jobs_list(self, request):
        start, size = self._span(request)
        found = self.jobs.page(request.project, request.query, start, size + 1, request.region)
        page = {"kind": "bigquery#jobList"} | ({"jobs": found[:size]} if found else {})
        return page | ({"nextPageToken": str(start + size)} if len(found) > size else {})

    def _jobs_query(self, request):
        body = request.body
        config = {"query": body, "labels": body.get("labels"), "dryRun": body.get("dryRun")}
        job = self.jobs.insert(
            request.project, {"configuration": config, "jobReference": {"location": body.get("location")}}
        )
        return (
            {"jobComplete": True, **job["statistics"]["query"]} if body.get("dryRun") else self._results(request, job)
        )

    def _jobs_getQueryResults(self, request):
        return self._results(request, self._jobs_get(request))

    def _results(self, request, job):
        if error := job["status"].get("errorResult"):
            raise Refusal(**error)
        result = self.jobs.results[request.project, job["jobReference"]["jobId"]]
        return {"jobComplete": True, "jobReference": job["jobReference"], **self._rows(request, result)}


def _patch(resource, changes):
    """Labels are merged, and a null removes one."""
    labels = resource.get("labels", {}) | (changes.get("labels") or {})
    resource.update(changes, lastModifiedTime=millis())
    if partitioning := changes.get("timePartitioning"):
        resource["timePartitioning"] = {key: value for key, value in partitioning.items() if value is not None}
    resource["labels"] = {key: value for key, value in labels.items() if value is not None}
    return resource

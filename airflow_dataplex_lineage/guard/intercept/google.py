"""Patches for Google's client libraries."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from airflow_dataplex_lineage.guard.intercept import watching
from airflow_dataplex_lineage.guard.intercept.watching import Done, wrap


def _show(method: str, url: str, body: Any, headers: Any, credentials: Any) -> tuple[Any, Done]:
    """Show a request to the watcher, and return the body to send."""
    method = next((value for key, value in (headers or {}).items() if key.lower() == "x-http-method-override"), method)
    if not watching.watcher or method.upper() == "GET":
        return body, None
    from airflow_dataplex_lineage.guard.readers.rest import Request  # Most tasks send no such request.

    request = Request(method, url, body, credentials)
    done = watching.watcher.on_request(request)
    return request.body, done


def patch_requests(module: ModuleType) -> None:
    """Watch ``AuthorizedSession``, through which the BigQuery and Storage clients send everything."""

    @wrap(module.AuthorizedSession, "request")
    def _(original: Any) -> Any:
        def request(
            session: Any, method: str, url: str, data: Any = None, headers: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            if kwargs.get("params") and watching.watcher:
                from requests import Request

                url = str(Request(url=url, params=kwargs.pop("params")).prepare().url)
            if data is None and kwargs.get("json") is not None:
                kwargs["json"], done = _show(method, url, kwargs["json"], headers, session.credentials)
            else:
                data, done = _show(method, url, data, headers, session.credentials)
            response = original(session, method, url, data, headers, *args, **kwargs)
            if done and response.ok:
                done()
            return response

        return request


def patch_httplib2(module: ModuleType) -> None:
    """Watch the discovery client, which ``googleapiclient.discovery.build`` returns."""

    @wrap(module.AuthorizedHttp, "request")
    def _(original: Any) -> Any:
        def request(
            http: Any, uri: str, method: str = "GET", body: Any = None, headers: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            labelled, done = _show(method, uri, body, headers, http.credentials)
            if labelled is not body:
                headers = {key: value for key, value in (headers or {}).items() if key.lower() != "content-length"}
            response, content = original(http, uri, method, labelled, headers, *args, **kwargs)
            if done and response.status < 400:
                done()
            return response, content

        return request


def patch_bucket(module: ModuleType) -> None:
    """Announce the objects of ``Bucket.delete_blobs`` together, so that they need only one audit."""

    @wrap(module.Bucket, "delete_blobs")
    def _(original: Any) -> Any:
        def delete_blobs(bucket: Any, blobs: Any, *args: Any, **kwargs: Any) -> Any:
            if watching.watcher:
                blobs = list(blobs)
                watching.watcher.on_files(bucket.name, [getattr(blob, "name", blob) for blob in blobs])
            return original(bucket, blobs, *args, **kwargs)

        return delete_blobs

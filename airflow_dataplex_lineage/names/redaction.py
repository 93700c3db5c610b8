"""Removes credentials from URLs and connection strings, by keeping only the parts that identify a dataset.

Those parts are the scheme, host, port and path, and the properties in ``_IDENTIFYING``. The login and every other
property are dropped whatever they are called, because no list of secret words can be complete.
"""

from __future__ import annotations

import functools
import re

_SERVER_KEYS = {"server", "servername", "host", "hostname", "datasource", "address", "addr", "dsn", "driver"}
_SERVER_KEYS |= {"account", "accountname", "endpoint", "bootstrapservers"}
DATABASE_KEYS = {"database", "databasename", "dbname", "db", "initialcatalog", "servicename", "sid"}
# Any one of these shows that a text is a connection string.
_CONNECTION_KEYS = _SERVER_KEYS | DATABASE_KEYS | {"uid", "user", "userid", "username"}
_IDENTIFYING = _SERVER_KEYS | DATABASE_KEYS
_IDENTIFYING |= {"port", "portnumber", "instance", "instancename", "catalog", "schema", "currentschema", "table"}
_IDENTIFYING |= {"project", "projectid", "dataset", "region", "entitypath", "id", "gid", "sheet"}

# Patterns are compiled on first use (by the `re` functions), as most events hold nothing that needs them.
_SCHEME = r"(?:[A-Za-z][\w+.-]*+:){1,4}//"
_HOST = r"(?:\[[\w:.%]*+\]|[\w.%$\\*-]*+)(?::\d*+)?"
_AZURE_CONTAINER = r"[a-z0-9$-]++@(?=[\w-]++\.(?:dfs|blob)\.)"
_KEY = r"[A-Za-z_][\w.%-]{0,80}+"
_QUOTED = r"""\{(?:[^}]|\}\})*+\}?|"(?:[^"]|"")*+"?|'(?:[^'\\]|\\.|'')*+'?"""
_FIRST_PROPERTY = rf"[?;#]|[/:,&( ]{_KEY}="
# `user:password@host:port`, `user/password@host:port`, `user:password@tcp(host)` or `host:port,key=value`
_NO_SCHEME = r"(?s)(?!pkg:)[\w.%-]++(?:[:/].*@(?:[\w.-]++:\d|tcp\()|:\S*@[A-Za-z][\w.-]*+(?:/|$)|:\d++\S*=)"
# `user:password@tcp(host)`, whose password may look like a scheme.
_GO_LOGIN = r"[\w.%-]++:(?!//)"
# Only a key that follows one of these separators starts a new property. Anything else is still part of a value.
_SEPARATORS = (";", "&", "()", ",", r"\s")


def redact_namespace(text: str) -> str:
    """Redact text that names a server: a URL, a JDBC URL, ``user:password@host`` or a connection string."""
    if text.startswith("{"):  # A connection's extras, as JSON or as a printed dict.
        pairs = re.findall(rf"""["']({_KEY})["']\s*+:\s*+["']?([\w.:-]++)""", text)
        return _identifying(";".join(map("=".join, pairs)))
    if "@tcp(" in text and re.match(_GO_LOGIN, text):
        text = text[text.rindex("@tcp(") + 1 :]
    if not any(mark in text for mark in "@=?;#") and text.count(":") < 3:
        return text
    scheme = re.match(rf"{_SCHEME}|(?:jdbc:)?oracle:\w++:(?=.*@)|jdbc:\w++:|odbc:|", text)
    start = scheme.end() if scheme else 0
    rest = text[start:]
    if re.match(rf"\(*+{_KEY}(?: \w++){{0,3}} *+=", rest):
        return text[:start] + _identifying(rest)
    head = text[:start].replace("jdbc:oracle:", "oracle:")
    rest = _without_properties(_without_login(rest, in_path=False), _FIRST_PROPERTY)
    if re.fullmatch(r"oracle:\w+:", head):  # `thin:@//db:1521/service` or `thin:@db:1521:sid`
        return "oracle://" + re.sub(r"(:\d+):", r"\1/", rest.removeprefix("//"))
    return head + rest


@functools.lru_cache(64)  # Every event repeats its producer and its namespaces.
def redact_text(text: str) -> str:
    """Redact a name or any other text. It changes only if it is a connection string, or holds a URL."""
    if "@tcp(" in text and re.match(_GO_LOGIN, text):
        return redact_namespace(text)
    if "=" in text and "://" not in text.partition("=")[0]:
        keys = [key_name(key) for key, _ in properties(text)]
        if (
            len(keys) > 1
            and not _CONNECTION_KEYS.isdisjoint(keys)
            and re.match(rf"(?:\w++:)?{_KEY}(?: \w++)? *+=", text)
        ):
            return _identifying(text)
    if "://" in text or "jdbc:" in text:
        # A text that is one URL is taken whole, since its password or properties may hold a space.
        body = r".*" if re.match(rf"{_SCHEME}|jdbc:", text) else r"""[^\s'"]*+"""
        return re.sub(rf"(?s)(?<![\w+.-])(?:{_SCHEME}|jdbc:){body}", lambda url: _redact_url(url[0]), text)
    return redact_namespace(text) if ("@" in text or "=" in text) and re.match(_NO_SCHEME, text) else text


def redact_path(path: str, *, is_file: bool, is_web: bool) -> str:
    """Redact a dataset's name, which may end in a query such as a signed URL's.

    :param is_file: The name is an object's key, where ``;``, ``=`` and ``@`` are ordinary characters.
    :param is_web: The name is the path of an HTTP URL, where ``?`` always starts a query.
    """
    if not is_file or "://" in path:
        path = redact_text(path)
    if is_web:
        return _without_properties(path, "[?;#]")
    if "=" not in path or "://" in path:
        return path
    return _without_properties(path, rf"\?(?={_KEY}=)" if is_file else rf"[?#;](?={_KEY}=)")


def properties(text: str) -> list[tuple[str, str]]:
    """List the keys and values in a query or a connection string."""
    separator = next((mark for mark in _SEPARATORS if re.search(rf"[{mark}][^=]{{1,100}}=", text)), ";")
    key = rf"{_KEY}(?: \w++){{0,3}}" if separator == ";" else _KEY
    pair = rf"(?s)(?:^|[{separator}])\s*+({key})\s*+=\s*+((?:{_QUOTED})?[^{separator}]*+)"
    return [(key, value.strip()) for key, value in re.findall(pair, text.replace("=(", "=)("))]


def key_name(key: str) -> str:
    """Return a property's key in lower case and without separators: ``Data Source`` gives ``datasource``."""
    return "".join(filter(str.isalnum, key.lower()))


def _redact_url(url: str) -> str:
    scheme = re.match(_SCHEME, url)
    if not scheme or url.startswith("jdbc:"):
        return redact_namespace(url)
    rest = _without_login(url[scheme.end() :], in_path=True)
    return scheme[0] + _without_properties(rest, rf"[?;#]|[:,&( ]{_KEY}=")


def _without_login(text: str, *, in_path: bool) -> str:
    """Drop everything before the host. A password that was not escaped may hold ``@``, ``/``, ``?`` or ``;``.

    :param in_path: An ``@`` may belong to the path, as in ``host/inbox/a@b.csv``.
    """
    if re.match(_AZURE_CONTAINER, text):
        return text
    starts = [0, *(match.end() for match in re.finditer("@", text))]
    for start in starts[:20]:
        hosts = re.compile(rf"(?://)?{_HOST}(?:,{_HOST})*+(?=[/?;#]|:\w++$|\Z)").match(text, start)
        if hosts:
            path = re.split(rf"[?;&,/:]{_KEY}=", text[hosts.end() :], maxsplit=1)[0]
            is_path = in_path and not start and path.startswith("/") and not re.search(r"@[\w.-]++:\d", path)
            if is_path or not re.search("(?<!/)@", path):
                return text[start:]
    return text[starts[-1] :]


def _without_properties(text: str, first: str) -> str:
    found = re.search(first, text)
    if not found:
        return text
    kept = _identifying(text[found.start() + 1 :], "&" if found[0] == "?" else ";")
    return text[: found.start()] + (("?" if found[0] == "?" else ";") + kept if kept else "")


def _identifying(text: str, separator: str = ";") -> str:
    """Write the identifying properties again. A value is cut where something else may have been appended to it."""
    kept = []
    for key, value in properties(text.partition(":")[2] if re.match(r"\w++:", text) else text):
        if key_name(key) in _IDENTIFYING and value:
            value = re.split(rf"[?#;&]|[\s,:(]{_KEY}=", value, maxsplit=1)[0]
            kept.append(f"{key}={redact_namespace(value) if '@' in value else value}")
    return separator.join(kept)

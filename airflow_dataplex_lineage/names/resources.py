"""Names for a BI tool's resources: ``custom:bi/KIND/TITLE``, or ``custom:bi/KIND@ID/TITLE``.

The service stores nothing about a node but its name, so the name carries the kind and the title.
"""

from __future__ import annotations

import re
import unicodedata

RESOURCE_KINDS = ("dataset", "card", "metric", "dashboard")

_RESOURCE = re.compile(rf"custom:bi/({'|'.join(RESOURCE_KINDS)})(?:@[^/]+)?/(.+)", re.DOTALL)


def resource_fqn(kind: str, title: str, identifier: str = "") -> str:
    """Name a BI resource, in a form that every command accepts as a target.

    :param identifier: Tells apart resources that share a kind and a title. Include the tenant if ids repeat.
    """
    escaped = identifier.replace("%", "%25").replace("/", "%2F").replace("{", "%7B")
    return f"custom:bi/{kind}{'@' * bool(escaped)}{escaped}/{tidy_title(title)}"


def tidy_title(title: str) -> str:
    """Put a title on one line, in Unicode form NFC."""
    # A target with two braces in a row is refused, as a template that was not rendered.
    return re.sub(r"\{(?=\{)", "{ ", " ".join(unicodedata.normalize("NFC", title).split()))


def describe(fqn: str) -> tuple[str, str]:
    """Return a BI resource's kind and title, and two empty strings for any other name."""
    match = _RESOURCE.match(fqn)
    return (match[1], match[2]) if match else ("", "")

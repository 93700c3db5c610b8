"""Exchanges a service account's key for a token (RFC 7523), faster than google-auth's own class.

A task's fork builds credentials for every event. ``google.oauth2.service_account`` takes about 25 ms to import, and as
long again to test that the key's factors are prime. The key is the user's own, and Google checks what it signs.
"""

from __future__ import annotations

import base64
import copy
import json
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from google.auth.credentials import CredentialsWithQuotaProject
from google.auth.exceptions import RefreshError

from airflow_dataplex_lineage.api.replies import MALFORMED

_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_AUDIENCE = "https://oauth2.googleapis.com/token"
_LIFETIME = 3600


class KeyCredentials(CredentialsWithQuotaProject):
    """Credentials from a JSON key. Google's clients take them like any others."""

    def __init__(self, key: Mapping[str, Any], scopes: Sequence[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if missing := [name for name in ("private_key", "client_email", "token_uri") if not key.get(name)]:
            raise ValueError(f"The service account key has no {missing[0]}.")
        self.service_account_email, self.project_id = key["client_email"], key.get("project_id")
        self._token_uri, self._key_id, self._scope = key["token_uri"], key.get("private_key_id"), " ".join(scopes)
        pem = key["private_key"].encode()
        private_key = serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
        if not isinstance(private_key, rsa.RSAPrivateKey):
            raise ValueError("The service account key is no RSA key.")
        self._private_key = private_key

    def with_quota_project(self, quota_project_id: Any) -> KeyCredentials:
        """Return a copy whose calls are billed to another project."""
        other = copy.copy(self)
        other._quota_project_id = quota_project_id
        return other

    def refresh(self, request: Any) -> None:
        """Fetch a new token, through one of google-auth's transports or a function like them."""
        body = urlencode({"assertion": self._assertion(), "grant_type": _GRANT_TYPE}).encode()
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        response = request(url=self._token_uri, method="POST", body=body, headers=headers)
        if response.status != 200:
            cause = (
                f"The token endpoint answered HTTP {response.status}: {response.data[:300].decode(errors='replace')}"
            )
            raise RefreshError(cause, retryable=response.status in (408, 429) or response.status >= 500)
        try:
            reply = json.loads(response.data)
            token, lifetime = reply["access_token"].strip(), timedelta(seconds=int(reply.get("expires_in", _LIFETIME)))
        except MALFORMED:
            raise RefreshError("The token endpoint's reply holds no token.", retryable=True) from None
        self.token, self.expiry = token, datetime.now(UTC).replace(tzinfo=None) + lifetime

    def _assertion(self) -> bytes:
        now = int(time.time())
        header = {"typ": "JWT", "alg": "RS256", **({"kid": self._key_id} if self._key_id else {})}
        claims = {"iat": now, "exp": now + _LIFETIME, "iss": self.service_account_email, "aud": _AUDIENCE}
        signed = b".".join(_encode(json.dumps(part).encode()) for part in (header, claims | {"scope": self._scope}))
        return b"%b.%b" % (signed, _encode(self._private_key.sign(signed, padding.PKCS1v15(), hashes.SHA256())))


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")

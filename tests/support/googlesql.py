"""sqlglot as the judge of whether a name stays one token."""

import pytest
import sqlglot

needs_escapes_in_names = pytest.mark.skipif(
    len(sqlglot.tokenize(r"`a\`b` -- `", read="bigquery")) != 1, reason="This sqlglot reads no escapes in names."
)

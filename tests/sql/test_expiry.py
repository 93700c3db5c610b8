from datetime import UTC, datetime, timedelta

import pytest

from airflow_dataplex_lineage.sql import find_changes
from tests.sql.casebook import BIGQUERY


def expiry(value):
    (change,) = find_changes(
        f"ALTER TABLE d.t SET OPTIONS (description = 'x', expiration_timestamp = {value})", BIGQUERY
    )[0]
    assert (change.effect, change.breaking) == ("expire", True)
    return change.expires_at


@pytest.mark.parametrize(
    "value",
    [
        "'2099-01-01'",
        'TIMESTAMP "2099-1-1 00:00:00 UTC"',
        "TIMESTAMP('2099-01-01T05:30:00.000+05:30')",
        "TIMESTAMP '2098-12-31 20:30:00-03:30'",
        "TIMESTAMP '2099-01-01 09:00:00 Asia/Tokyo'",
        "CAST('2099-01-01 00:00:00Z' AS TIMESTAMP)",
        "TIMESTAMP_SECONDS(4070908800)",
        "TIMESTAMP_SUB(TIMESTAMP '2099-01-02', INTERVAL 24 HOUR)",
        "TIMESTAMP(DATE_ADD(DATE '2098-10-01', INTERVAL 1 QUARTER))",
    ],
)
def test_a_fixed_expiry_is_worked_out(value):
    assert expiry(value) == datetime(2099, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("value", "days"),
    [
        ("CURRENT_TIMESTAMP", 0),
        ("TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL 7 * 24 HOUR)", 7),
        ("TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL -1 DAY)", -1),
        ("(current_timestamp() + interval 30 day) - interval 1 day", 29),
    ],
)
def test_an_expiry_relative_to_now_is_worked_out(value, days):
    before = datetime.now(UTC)
    assert before <= expiry(value) - timedelta(days) <= datetime.now(UTC)


@pytest.mark.parametrize(
    "value",
    [
        "@when",
        "IF(x, '2099-01-01', CURRENT_TIMESTAMP())",
        "'2099-13-01'",
        "'2099-01-01 00:00:00 Mars/Olympus'",
        "TIMESTAMP('2099-01-01', zone)",
        "TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL n DAY)",
        "TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL 99999999999 DAY)",
        "(" * 2000 + "@when" + ")" * 2000,
    ],
    ids=lambda value: value[:40],
)
def test_any_other_expiry_is_unknown(value):
    assert expiry(value) is None

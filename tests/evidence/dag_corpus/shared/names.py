"""A team's helpers, which DAG files import."""

import dataclasses
import enum

PROJECT = "p"


class Table(enum.Enum):
    FIRST = "enum_used"
    SECOND = "enum_unused"


@dataclasses.dataclass
class Source:
    dataset: str
    table: str

    @property
    def full_name(self):
        return f"{PROJECT}.{self.dataset}.{self.table}"


def qualified(table, dataset="d"):
    return f"`{PROJECT}.{dataset}.{table}`"

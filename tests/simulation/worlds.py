"""Seeded worlds of pipelines, each with some proposed drops. Nothing here says which drops are harmless.

A pipeline's SQL is a template in which `{day}` stands for the date of its run, as in `20270101`.
"""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

PROJECT = "test-project"
COLUMNS = "id INT64, email STRING, total FLOAT64"
ROW = "SELECT 1 AS id, 'a' AS email, 1.5 AS total"
HOURLY, NEVER = 1 / 24, None
DAG_STYLES = ("operator", "file", "python")


def day(days_ago):
    return f"{datetime.now(UTC) - timedelta(days=days_ago):%Y%m%d}"


@dataclass
class Pipeline:
    """A DAG in one of `DAG_STYLES`, a `sensor`, a `view`, a `schedule` or an `external` job."""

    style: str
    steps: list[str]
    every: float | None = 1
    """Days between its runs. `NEVER` if it has not run yet."""
    last_run: float = 0.5
    is_live: bool = True
    """Whether it will run again. A DAG always may, even if it is paused."""
    earlier_steps: list[str] | None = None
    """What its past runs did, if it has been changed since."""
    runs: int = 5
    name: str = ""


@dataclass
class Drop:
    """A DAG, one of whose steps is destructive."""

    kind: str
    dag: Pipeline
    step: int
    others: list[Pipeline] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    ran_last_night: bool = False
    """It ran under `guard = warn`, and so left state."""
    is_cleared: bool = False
    """The user cleared the run just before the destructive step."""
    backfill_days: int = 0
    runs_meanwhile: list[Pipeline] = field(default_factory=list)
    """Outsiders that also run tonight, just before the destructive step."""


def reader(rng, table, output, columns="id, email"):
    """Return a pipeline that reads a table, and that leaves a definition or a job within the window."""
    style = rng.choice([*DAG_STYLES, "view", "schedule", "external", "external"])
    query = f"SELECT {columns} FROM `{table}`"
    if style == "view":
        return Pipeline(style, [query], NEVER)
    every = rng.choice([HOURLY, 1, 7, 30] + ([] if style == "external" else [365, NEVER]))
    sql = rng.choice([query, f"CREATE OR REPLACE TABLE `{output}` AS {query}"])
    is_paused = style in DAG_STYLES and rng.random() < 0.2
    return Pipeline(style, [sql], every, 150 if is_paused else (every or 0) * rng.uniform(0.1, 0.9))


def bystander(rng, table, output, drop):
    """Return a pipeline that has had to do with a table, or seems to."""
    successor, style = f"{table}0", rng.choice(DAG_STYLES)
    drop.tables.append(successor)
    copy = f"CREATE OR REPLACE TABLE `{output}` AS SELECT id FROM `{{}}`".format
    insert = f"INSERT INTO `{table}` (id) VALUES (1)"
    return rng.choice(
        [
            Pipeline(style, [copy(successor)], 1, rng.uniform(1, 20), earlier_steps=[copy(table)]),
            Pipeline(style, [f"SELECT id FROM `{successor}`"], 7, 3, earlier_steps=[f"SELECT id FROM `{table}`"]),
            reader(rng, successor, output),
            Pipeline("operator", [f"SELECT id FROM `{successor}` -- It was {table} once."]),
            Pipeline("external", [insert], 1, rng.uniform(5, 60), is_live=False),
            Pipeline("external", [insert], 1, rng.uniform(0.1, 60), is_live=False, runs=1),
            Pipeline("external", [copy(table), f"DROP TABLE `{output}`"], 1, rng.uniform(5, 25), is_live=False),
            Pipeline(rng.choice([style, "external"]), [f"CREATE OR REPLACE TABLE `{table}` AS {ROW}"]),
        ]
    )


def user(rng, table, output):
    """Return a pipeline that needs a table."""
    every = rng.choice([HOURLY, 1, 7, 30])
    work = [f"CREATE OR REPLACE TABLE `{output}` AS SELECT id FROM `{table}`", f"DROP TABLE `{output}`"]
    writer = rng.choice([*DAG_STYLES, "external"])
    return rng.choice(
        [
            *(reader(rng, table, output) for _ in range(3)),
            Pipeline("sensor", [f"SELECT 1 FROM `{table}`"], NEVER),
            Pipeline(writer, [f"INSERT INTO `{table}` (id, email) VALUES (1, 'a')"], every, every * 0.7),
            Pipeline("external", work, every, every * 0.7, runs=3),
        ]
    )


def one_off(rng, sql):
    return Pipeline(rng.choice(DAG_STYLES), [sql], NEVER, is_live=False)


def retirement(rng, name):
    drop = Drop("table", one_off(rng, f"DROP TABLE IF EXISTS `{name}_v1`"), 0, tables=[f"{name}_v1"])
    drop.others += [bystander(rng, f"{name}_v1", f"{name}_out{number}", drop) for number in range(rng.randint(0, 2))]
    drop.others += [user(rng, f"{name}_v1", f"{name}_out")] * (rng.random() < 0.5)
    return drop


def column(rng, name):
    drop = Drop("column", one_off(rng, f"ALTER TABLE `{name}` DROP COLUMN IF EXISTS email"), 0, tables=[name])
    for number in range(rng.randint(1, 2)):
        drop.others.append(reader(rng, name, f"{name}_out{number}", rng.choice(["id", "id, total", "id, email"])))
    return drop


def staging(rng, name):
    stage = name + rng.choice(["_stage", "_stage_{day}"])
    make, load = f"CREATE OR REPLACE TABLE `{stage}` AS {ROW}", f"INSERT INTO `{name}` SELECT * FROM `{stage}`"
    steps = [make, *[f"SELECT COUNT(*) FROM `{stage}`"] * rng.randint(0, 1), load, f"DROP TABLE IF EXISTS `{stage}`"]
    drop = Drop("staging", Pipeline(rng.choice(DAG_STYLES), steps, 1, 2), len(steps) - 1, tables=[name])
    drop.ran_last_night, drop.is_cleared = rng.random() < 0.7, rng.random() < 0.3
    drop.backfill_days = rng.choice([0, 0, 40])
    look = f"SELECT id FROM `{stage}`".replace("{day}", day(drop.backfill_days))
    if rng.random() < 0.4:
        drop.others.append(Pipeline("external", [look], 1, rng.uniform(3, 95), is_live=False, runs=1))
    if rng.random() < 0.25:
        drop.runs_meanwhile.append(Pipeline(rng.choice(["python", "operator", "external"]), [look], NEVER))
    return drop


def retention(rng, name):
    old = f"{name}_{day(30)}"
    steps = [f"CREATE OR REPLACE TABLE `{name}_{{day}}` AS {ROW}", f"DROP TABLE IF EXISTS `{old}`"]
    dag = Pipeline(rng.choice(DAG_STYLES), steps, 15, 15, earlier_steps=steps[:1], runs=2)
    drop = Drop("dated table", dag, 1, tables=[f"{name}_{day(days)}" for days in (0, 15, 30)])
    daily = f"INSERT INTO `{name}_totals` SELECT * FROM `{name}_{{day}}`"
    choices = [
        Pipeline("view", [f"SELECT id FROM `{name}_2*`"], NEVER),
        Pipeline(rng.choice(["operator", "file", "external"]), [daily], 15, 0, runs=3),
        Pipeline("external", [f"SELECT id FROM `{name}_{{day}}`"], 15, 0, runs=3),
        reader(rng, old, f"{name}_out"),
    ]
    drop.others += rng.sample(choices, rng.randint(1, 2))
    drop.tables.append(f"{name}_totals")
    return drop


def rebuild(rng, name):
    query = rng.choice([ROW, f"{ROW}, 2 AS extra", "SELECT 1 AS id, 1.5 AS total"])
    remove, create = f"DROP TABLE IF EXISTS `{name}`", f"CREATE TABLE `{name}` AS {query}"
    steps = rng.choice([[create.replace("CREATE", "CREATE OR REPLACE")], [f"{remove}; {create}"], [remove, create]])
    earlier = [f"CREATE OR REPLACE TABLE `{name}` AS {ROW}"]
    drop = Drop("rebuild", Pipeline(rng.choice(DAG_STYLES), steps, 1, 1, earlier_steps=earlier), 0, tables=[name])
    drop.others.append(reader(rng, name, f"{name}_out", rng.choice(["id", "id, email"])))
    return drop


def world(seed, size=5):
    """Return the drops of one world. They share its Airflow and its warehouse."""
    rng = random.Random(seed)
    kinds = rng.choices([retirement, column, staging, retention, rebuild], [3, 1, 2, 1, 2], k=size)
    drops = [kind(rng, f"{PROJECT}.raw.{kind.__name__}{'abcdefghij'[number]}") for number, kind in enumerate(kinds)]
    pipelines = (one for drop in drops for one in (drop.dag, *drop.others, *drop.runs_meanwhile))
    for number, pipeline in enumerate(pipelines):
        pipeline.name = f"pipeline_{number}"
    return drops

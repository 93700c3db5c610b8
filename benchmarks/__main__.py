"""Print the whole table, or the named parts of it. The fleet is apart: ``python -m benchmarks.fleet``."""

import subprocess
import sys

TOPICS = (
    "delivery",
    "audit",
    "warehouse",
    "dags",
    "history",
    "guard",
    "sql",
    "projects",
    "drops",
    "unused",
    "rollout",
    "publishing",
    "reports",
    "emulator",
    "startup",
    "limits",
)

for topic in sys.argv[1:] or TOPICS:
    print(f"\n### {topic.capitalize()}\n", flush=True)
    # Each has a process of its own, so that no import or cache of one helps the next.
    subprocess.run([sys.executable, "-m", f"benchmarks.{topic}"], check=True)

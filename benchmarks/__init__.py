"""Speed and memory, measured on loopback. ``python -m benchmarks`` prints the whole table."""

import os

os.environ["NO_GCE_CHECK"] = "true"

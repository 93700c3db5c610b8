"""How often the guard is wrong, in seeded worlds of pipelines whose truth is found by running them.

``python -m benchmarks.simulation [FIRST_SEED [WORLDS]]`` proposes five drops in each world, and prints each wrong one.
To measure another release, put only its package first on ``PYTHONPATH``, and run this with ``python -P``.
"""

import logging
import os
import sys
import warnings
from collections import Counter

import tests.conftest  # noqa: F401 - It keeps the process on loopback, and away from the real Airflow home.


def main(first=1000, count=200):
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "CRITICAL"  # Airflow reads it when it is first imported.
    from tests.simulation.running import simulate

    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    totals = Counter()
    for outcome in (outcome for seed in range(first, first + count) for outcome in simulate(seed)):
        truth = "harmful" if outcome.breaks else "harmless"
        is_wrong = bool(outcome.breaks) != bool(outcome.stopped)
        is_wrong_without_state = bool(outcome.breaks and outcome.let_through_with)
        totals.update({truth: 1, f"{truth} wrong": is_wrong, "spoiled": is_wrong_without_state})
        if is_wrong or is_wrong_without_state:
            print(f"Wrong on a {truth} drop: {outcome}", flush=True)
    print(f"{totals['harmful wrong']} of {totals['harmful']} harmful drops went ahead.")
    print(f"{totals['spoiled']} more went ahead with the state deleted, damaged or a month old.")
    print(f"{totals['harmless wrong']} of {totals['harmless']} harmless drops were stopped.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Graph shapes, and a way to load one into an emulator in another process."""

import json
import random
import urllib.request

SERVICE = ("--project", "test-project", "--location", "us")


def table(number):
    return f"bigquery:shop.d{number % 7}.t{number}x"


def two_parents(size):
    """Each table is built from two earlier ones."""
    chance = random.Random(size)
    return [(parent, child) for child in range(1, size) for parent in chance.sample(range(child), min(2, child))]


def layers(width, size):
    """One source feeds the first layer, and each later table is built from two of the layer before."""
    chance = random.Random(size)
    first = [(0, child) for child in range(1, width + 1)]
    starts = {child: ((child - 1) // width - 1) * width + 1 for child in range(width + 1, size)}
    return first + [(start + step, child) for child, start in starts.items() for step in chance.sample(range(width), 2)]


def chain(size):
    return [(number, number + 1) for number in range(size)]


def hub(size):
    return [(0, number) for number in range(1, size + 1)]


def dense_cycles(size):
    """Each table feeds the next, and nineteen others anywhere."""
    chance = random.Random(size)
    return chain(size - 1) + [(source, target) for source in range(size) for target in chance.sample(range(size), 19)]


def control(host, path, body=None):
    """Call one of the emulator's own endpoints."""
    request = urllib.request.Request(f"http://{host}/emulator/{path}", body and json.dumps(body).encode())
    with urllib.request.urlopen(request) as answer:
        return json.load(answer)


def load(host, links):
    for start in range(0, len(links), 20_000):
        control(host, "links", {"links": links[start : start + 20_000]})


def load_tables(host, pairs):
    load(host, [(table(source), table(target)) for source, target in pairs])


def calls(host):
    return sum(control(host, "stats")["calls"].values())

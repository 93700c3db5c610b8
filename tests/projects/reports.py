"""Shortens what a report names to the last part of each name."""

import re


def last_part(name):
    return re.split(r"[./]", name)[-1]


def targets(report):
    return {".".join(filter(None, (last_part(one["name"]), one["column"]))) for one in report["targets"]}


def consumers(report, certainty=None):
    return {last_part(one["name"]) for one in report["consumers"] if certainty in (None, one["certainty"])}

"""Gives a project that was compiled for a CI or development target the names that it has in production."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict

from airflow_dataplex_lineage.projects.model import Node, Place, Project

_FULL_NAME = re.compile(r"(?<![\w`-])`?((?:[\w.-]+:)?[\w-]++)`?\.`?(\w++)`?\.`?([\w*-]++)`?")


def with_production_names(project: Project, base: Project | None) -> Project:
    """Return the project with its tables renamed, in its SQL too. It is the same object if no name changes.

    A part of a name that differs from the base, although its configuration does not, is the target's doing.
    """
    places = _Places(project, base)
    moves = {node.place: place for node in project.nodes.values() if node.place != (place := places.of(node))}
    if not moves:
        return project

    def rename(match: re.Match[str]) -> str:
        place = moves.get(Place(*match.groups()))
        return match[0] if not place else (f"`{'`.`'.join(place)}`" if "`.`" in match[0] else f"`{'.'.join(place)}`")

    def moved(node: Node) -> Node:
        query = node.query and _FULL_NAME.sub(rename, node.query)
        scripts = tuple(_FULL_NAME.sub(rename, script) for script in node.scripts)
        return dataclasses.replace(node, place=moves.get(node.place, node.place), query=query, scripts=scripts)

    nodes = {name: moved(node) for name, node in project.nodes.items()}
    return dataclasses.replace(project, nodes=nodes, is_renamed=True)


class _Places:
    def __init__(self, project: Project, base: Project | None) -> None:
        self._tool = project.tool
        self._base = base.nodes if base else {}
        # What the target does to each part of a name, learnt from the nodes that both compilations have.
        seen: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
        for node in project.builders.values():
            for part, production in self._same_parts(node).items():
                seen[part, (node.place or "")[part]][production] += 1
        self._known = {key: counts.most_common(1)[0][0] for key, counts in seen.items()}

    def _same_parts(self, node: Node) -> dict[int, str]:
        """Return the base's value for each part of a node's name whose configuration has not changed."""
        old = self._base.get(node.id)
        if not old or not old.place:
            return {}
        same = (part for part in range(3) if node.configured_place[part] == old.configured_place[part])
        return {part: old.place[part] for part in same}

    def of(self, node: Node) -> Place | None:
        if not node.place:
            return None
        same = self._same_parts(node)
        if node.kind == "source" and node.configured_place[0] is None:  # It follows the target, as the models do.
            same.pop(0, None)
        project = same.get(0) or self._known.get((0, node.place.project), node.place.project)
        dataset, table = node.place[1:]
        if self._tool == "dataform":
            dataset, table = map(str, node.configured_place[1:])
        if node.kind != "source":
            dataset = self._known.get((1, node.place.dataset)) or self._new_dataset(dataset)
        return Place(project, same.get(1, dataset), same.get(2, table))

    def _new_dataset(self, dataset: str) -> str:
        """Name a dataset that production lacks. If ``pr_42_mart`` is ``prod_mart``, ``pr_42_x`` is ``prod_x``."""
        for (part, compiled), production in self._known.items():
            if part == 1 and compiled != production and self._tool == "dbt":
                prefix, replacement, words = compiled.split("_"), production.split("_"), dataset.split("_")
                while prefix[1:] and replacement and prefix[-1] == replacement[-1]:
                    del prefix[-1], replacement[-1]
                if words[: len(prefix)] == prefix and words[len(prefix) :]:
                    return "_".join(replacement + words[len(prefix) :])
        return dataset

"""Writes small dbt manifests by hand. ``{name}`` in SQL is a ``ref``, and ``{raw}`` is the source."""

import json
import re

RAW = "id INT64, email STRING, amount INT64, note STRING"


def manifest(file, models, *, tests=None, exposures=None, project="shop", dataset="analytics", **metadata):
    """Write a manifest, and return its path. A model is its SQL, or a dict of ``sql`` and its configuration."""
    models = {name: {"sql": model} if isinstance(model, str) else dict(model) for name, model in models.items()}
    places = {
        name: (project, "_".join(filter(None, (dataset, model.get("schema")))), model.get("alias", name))
        for name, model in models.items()
    }
    relations = {name: "`{}`.`{}`.`{}`".format(*place) for name, place in places.items()}
    relations["raw"] = "`shop`.`raw`.`orders`"

    def node(kind, name, text, config):
        refs = re.findall(r"(?<!\{)\{(\w+)\}", text)
        database, schema, alias = places.get(name, (project, dataset, name))
        return {
            "resource_type": kind,
            "name": name,
            "database": database,
            "schema": schema,
            "alias": alias,
            "relation_name": relations.get(name),
            "original_file_path": f"models/{name}.sql",
            "checksum": {"checksum": text},
            "raw_code": config.pop("raw_code", text),
            "compiled_code": text.format(**relations) if config.pop("compiled", True) else None,
            "language": config.pop("language", "sql"),
            "columns": dict.fromkeys(config.pop("columns", ()), {}),  # noqa: RUF024
            "config": {"materialized": "view"} | config,
            "depends_on": {"nodes": ["source.shop.raw.orders" if r == "raw" else f"model.shop.{r}" for r in refs]},
        }

    nodes = {f"model.shop.{name}": node("model", name, model.pop("sql"), model) for name, model in models.items()}
    nodes |= {f"test.shop.{name}": node("test", name, text, {}) for name, text in (tests or {}).items()}
    document = {
        "metadata": {
            "dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json",
            "adapter_type": "bigquery",
            "project_name": "shop",
        }
        | metadata,
        "nodes": nodes,
        "sources": {
            "source.shop.raw.orders": {"name": "orders", "database": "shop", "schema": "raw", "identifier": "orders"}
        },
        "macros": {},
        "groups": {"group.shop.finance": {"name": "finance", "owner": {"email": "finance@example.com"}}},
        "exposures": {
            f"exposure.shop.{name}": {
                "name": name,
                "owner": {"email": "bi@example.com"},
                "depends_on": {"nodes": [f"model.shop.{model}"]},
            }
            for name, model in (exposures or {}).items()
        },
    }
    file.write_text(json.dumps(document))
    return file

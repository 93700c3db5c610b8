"""What BigQuery refuses to do to partitioned tables, columns, clones and protected data."""

from sqlglot import exp

from tests.support.bigquery.errors import Refusal

MOST_PARTITIONS_A_JOB, LONGEST_CHAIN = 4000, 3


def partition_column(resource):
    partitioning = resource.get("timePartitioning") or resource.get("rangePartitioning")
    return partitioning and partitioning.get("field", "_PARTITIONTIME")


def partition_sql(resource):
    """Return DuckDB's SQL for the partition of a row, if a column decides it."""
    column = partition_column(resource)
    if "rangePartitioning" in resource:
        start, end, step = (resource["rangePartitioning"]["range"][key] for key in ("start", "end", "interval"))
        return f'if("{column}" >= {start} AND "{column}" < {end}, ("{column}" - ({start})) // {step}, -1)'
    unit = column and resource["timePartitioning"].get("type", "DAY")
    return f"date_trunc('{unit}', \"{column}\")" if column and column != "_PARTITIONTIME" else None


def check_read(catalog, entry, table):
    """Check one mention of a table in a query or DML for a partition filter, and for access to its tagged columns."""
    statement = table.find_ancestor(exp.Select, exp.Update, exp.Delete)
    if not statement:
        return
    where, column = statement.args.get("where"), partition_column(entry.resource)
    filtered = {c.name.lower() for c in where.find_all(exp.Column) if c.table in ("", table.alias)} if where else ()
    if entry.resource.get("requirePartitionFilter") and column.lower() not in filtered:
        message = f"Cannot query over table '{entry.resource['id']}' without a filter over column(s) '{column}'"
        raise Refusal("invalidQuery", f"{message} that can be used for partition elimination")
    check_tags(catalog, entry, None if statement.is_star else {c.name for c in statement.find_all(exp.Column)})


def check_tags(catalog, entry, columns=None):
    """``deny(project, "fineGrainedGet")`` takes away access to every column with a policy tag."""
    for field in entry.resource.get("schema", {}).get("fields", ()):
        is_read = columns is None or field["name"] in columns
        if is_read and "policyTags" in field and (entry.name[0], "fineGrainedGet") in catalog.denied:
            raise Refusal("accessDenied", f"Access Denied: BigQuery: User cannot read the column {field['name']}.")


def check_copy(catalog, entry, operation):
    if entry.resource["type"] not in ("TABLE", "SNAPSHOT") or "biglakeConfiguration" in entry.resource:
        raise Refusal("invalid", f"{entry.resource['id']} is not allowed for this operation: it is not a table.")
    check_tags(catalog, entry)
    if operation != "COPY" and entry.depth >= LONGEST_CHAIN:
        raise Refusal("invalid", "Cannot have a chain of more than 3 clones and snapshots. Please use a deep copy.")


def check_drop_column(entry, column):
    resource = entry.resource
    keys = resource.get("tableConstraints", {})
    fixed = [partition_column(resource) or "", *resource.get("clustering", {}).get("fields", ())]
    fixed += keys.get("primaryKey", {}).get("columns", ())
    fixed += [pair["referencingColumn"] for key in keys.get("foreignKeys", ()) for pair in key["columnReferences"]]
    if column.lower() in map(str.lower, fixed) or entry.row_policies:
        raise Refusal("invalidQuery", f"Column {column} of {resource['id']} cannot be dropped.")


def check_new_columns(fields):
    for field in fields:
        if "defaultValueExpression" in field:
            raise Refusal("invalid", "Add field with default value to an existing table schema is not supported.")
        if field.get("mode") == "REQUIRED":
            raise Refusal("invalid", "Cannot add required fields to an existing schema.")

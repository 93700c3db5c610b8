-- Field lineage from Guandata BI's metadata database, on PostgreSQL or MySQL 8.
WITH warehouse_table (ds_id, table_name) AS (
    {{ warehouse_tables }}
),
etl_dataset (input_ds_id, output_ds_id) AS (
    {{ etl_datasets }}
),
live_dataset AS (
    SELECT ds_id, NULLIF(TRIM(name), '') AS title FROM data_source WHERE is_del = 0
),
live_field AS (
    SELECT ds_id, fd_id, NULLIF(TRIM(name), '') AS column_name,
           COALESCE(NULLIF(TRIM(alias_name), ''), NULLIF(TRIM(name), '')) AS title
    FROM field WHERE is_del = 0
),
-- Resource types: 2 to 12 are datasets, 14 is a card, and 25 to 27 are metrics.
-- Link types: 0 leads to a dataset, 1 to a card and 2 to a metric.
atlas AS (
    SELECT COALESCE(dom_id, '') AS tenant, resource_id, fd_id, source_resource_id, source_fd_id,
           NULLIF(TRIM(field_info), '') AS display_text,
           CASE WHEN resource_type = 14 THEN 'card' WHEN resource_type IN (25, 26, 27) THEN 'metric'
                WHEN atlas_link_type = 1 THEN 'card' WHEN atlas_link_type = 2 THEN 'metric'
                ELSE 'dataset' END AS kind,
           CASE WHEN source_resource_type = 14 THEN 'card' WHEN source_resource_type IN (25, 26, 27) THEN 'metric'
                ELSE 'dataset' END AS source_kind
    FROM field_atlas_link
),
-- Cards and metrics have no table of their own. Their names come from the links that lead to them.
shown_field AS (
    SELECT tenant, kind, resource_id, fd_id, MIN(display_text) AS title
    FROM atlas WHERE kind <> 'dataset' GROUP BY tenant, kind, resource_id, fd_id
),
shown AS (
    SELECT tenant, kind, resource_id, MIN(title) AS title FROM shown_field GROUP BY tenant, kind, resource_id
),
-- A link whose name is missing keeps its ids.
named AS (
    SELECT a.kind, a.source_kind,
           COALESCE(sd.title, ss.title, a.source_resource_id) AS source_title,
           COALESCE(sf.title, ssf.title, NULLIF(a.source_fd_id, ''), ss.title) AS source_field,
           COALESCE(td.title, ts.title, a.resource_id) AS target_title,
           COALESCE(tf.title, tsf.title, NULLIF(a.fd_id, ''), CASE WHEN a.kind <> 'dataset' THEN a.display_text END)
               AS target_field,
           -- A dataset's id is unique. That of a card or a metric may come up again in another tenant.
           CASE WHEN a.source_kind = 'dataset' THEN a.source_resource_id
                ELSE CONCAT(a.tenant, ':', a.source_resource_id) END AS source_id,
           CASE WHEN a.kind = 'dataset' THEN a.resource_id ELSE CONCAT(a.tenant, ':', a.resource_id) END AS target_id
    FROM atlas a
    LEFT JOIN live_dataset sd ON a.source_kind = 'dataset' AND sd.ds_id = a.source_resource_id
    LEFT JOIN live_field sf
        ON a.source_kind = 'dataset' AND sf.ds_id = a.source_resource_id AND sf.fd_id = a.source_fd_id
    LEFT JOIN shown ss ON ss.tenant = a.tenant AND ss.kind = a.source_kind AND ss.resource_id = a.source_resource_id
    LEFT JOIN shown_field ssf ON ssf.tenant = a.tenant AND ssf.kind = a.source_kind
        AND ssf.resource_id = a.source_resource_id AND ssf.fd_id = a.source_fd_id
    LEFT JOIN live_dataset td ON a.kind = 'dataset' AND td.ds_id = a.resource_id
    LEFT JOIN live_field tf ON a.kind = 'dataset' AND tf.ds_id = a.resource_id AND tf.fd_id = a.fd_id
    LEFT JOIN shown ts ON ts.tenant = a.tenant AND ts.kind = a.kind AND ts.resource_id = a.resource_id
    LEFT JOIN shown_field tsf
        ON tsf.tenant = a.tenant AND tsf.kind = a.kind AND tsf.resource_id = a.resource_id AND tsf.fd_id = a.fd_id
    WHERE a.source_resource_id <> '' AND a.resource_id <> ''
)

-- Links inside the BI tool. One that lacks either field still joins the two resources.
SELECT source_title AS source, CASE WHEN target_field IS NOT NULL THEN source_field END AS source_field,
       target_title AS target, CASE WHEN source_field IS NOT NULL THEN target_field END AS target_field,
       NULL AS dependency, kind, source_kind, source_id, target_id
FROM named

UNION ALL

-- From each warehouse column to the dataset field of that name. A field that Guandata computes has no column.
SELECT w.table_name, f.column_name, COALESCE(d.title, w.ds_id), CASE WHEN f.column_name IS NOT NULL THEN f.title END,
       'copy', 'dataset', NULL, NULL, w.ds_id
FROM warehouse_table w
LEFT JOIN live_dataset d ON d.ds_id = w.ds_id
LEFT JOIN live_field f ON f.ds_id = w.ds_id AND NOT EXISTS (
    SELECT 1 FROM field_atlas_link l
    WHERE l.resource_id = f.ds_id AND l.fd_id = f.fd_id AND l.source_resource_id = f.ds_id AND l.source_fd_id <> f.fd_id
)
WHERE d.ds_id IS NOT NULL OR w.ds_id NOT IN (SELECT ds_id FROM data_source) -- A deleted dataset reads nothing.

UNION ALL

-- From each ETL's inputs to its outputs, with no fields.
SELECT COALESCE(i.title, e.input_ds_id), NULL, COALESCE(o.title, e.output_ds_id), NULL,
       NULL, 'dataset', 'dataset', e.input_ds_id, e.output_ds_id
FROM etl_dataset e
LEFT JOIN live_dataset i ON i.ds_id = e.input_ds_id
LEFT JOIN live_dataset o ON o.ds_id = e.output_ds_id

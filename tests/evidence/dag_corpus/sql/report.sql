SELECT id FROM `{{ params.project }}.d.from_file`
{% include "sql/join.sql" %}

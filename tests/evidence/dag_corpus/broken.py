"""An Airflow DAG file that does not import."""

import package_that_is_not_installed

DATASET = "d"
package_that_is_not_installed.run(f"SELECT * FROM p.{DATASET}.broken_built", "sql/broken.sql", "p.d.broken_plain")

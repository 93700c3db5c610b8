"""Compiled dbt and Dataform projects, and what their next run would do. Neither tool is imported or run."""

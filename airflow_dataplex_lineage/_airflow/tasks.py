"""The names under which Airflow finds a task's own code. Some are private."""

#: Each method and callback of an operator that Airflow calls while it runs the task.
ENTRY_POINTS = (
    "pre_execute",
    "_pre_execute_hook",
    "execute",
    "resume_execution",
    "post_execute",
    "_post_execute_hook",
    "on_execute_callback",
    "on_success_callback",
    "on_failure_callback",
    "on_retry_callback",
    "on_skipped_callback",
)

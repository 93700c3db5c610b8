"""The ``dags`` evidence: the tasks of this Airflow environment, whether or not they have ever run.

``reading`` turns DAG objects into the plain data of ``model``, with the help of ``templates``, ``arguments`` and the
``python_*`` modules. ``references``, ``index`` and ``matching`` find a name in that data, and ``dependence`` says which
uses count. ``source`` answers the audit, and ``rebuilds`` tells it which tables a later task makes again.
"""

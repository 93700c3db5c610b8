"""The demo: real Airflow in a scratch home, the emulator, and a SQLite warehouse."""

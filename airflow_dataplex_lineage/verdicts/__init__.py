"""What tasks were told, across all DAGs: the record of one verdict, their summary, and its forms."""

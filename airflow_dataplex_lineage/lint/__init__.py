"""Finds the destructive tasks that nothing protects, by reading DAGs without running them."""

"""Find the destructive tasks that nothing protects, without running them. Users import ``lint`` from ``guard``."""

"""Short loops that read like their papers. They see rows only through the engine."""

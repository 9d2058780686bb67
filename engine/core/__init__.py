"""Arrays, their lazy graph, applying an op, and evaluation."""

"""What all search strategies share: the planner, the executor, the quantizer and the collector."""

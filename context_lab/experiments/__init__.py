"""Experiments that call a model again on a recorded window: fork, why and probe."""

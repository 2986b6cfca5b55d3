"""The summarizers: an extractive one that selects passages, and one that calls a model."""

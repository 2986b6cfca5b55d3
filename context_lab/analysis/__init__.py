"""Analyses of windows and traces that call no model: diff, attention, blame, cache and cost."""

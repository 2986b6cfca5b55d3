"""The steps that assemble a window before compaction."""

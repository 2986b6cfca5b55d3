"""Replay recorded traces under other settings, and recommend settings."""

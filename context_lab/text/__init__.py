"""Sentence splitting, search terms, identifiers and truncation of plain text."""

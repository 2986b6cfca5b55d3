"""Find, mask and redact secrets in text and JSON values."""

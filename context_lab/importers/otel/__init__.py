"""Read OpenTelemetry spans and their GenAI attribute conventions."""

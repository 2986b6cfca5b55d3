"""Split a history into passages, index their terms, and render them as a summary."""

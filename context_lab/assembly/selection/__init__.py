"""Select the earlier messages that are relevant to the current input."""

"""Convert the messages, payloads and usage of logs to the forms of the provider APIs."""

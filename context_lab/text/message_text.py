"""The text that the user or the model wrote in a message."""

from context_lab.core import Block, Message


def is_message_text(block: Block) -> bool:
    """Return whether `block` is dialogue, and not a tool call, a result or retrieved text."""
    return block.kind == "text" and block.segment == "history"


def get_message_text(message: Message) -> str:
    """Return the text of `message`, without tool calls, results and retrieved text."""
    return "\n".join([block.text for block in message.blocks if is_message_text(block)])

"""Find the window that precedes an unanswered one, even if the caller has trimmed its history."""

from collections.abc import Reversible

from context_lab.core import Window
from context_lab.providers.scope import get_scope


def find_preceding_window(window: Window, candidates: Reversible[Window]) -> Window | None:
    """Return the last of `candidates` with the user and thread of `window` and a message of it.

    Instructions do not count, because unrelated conversations share them.
    """
    owner = _get_user_and_thread(window)
    hashes = {message.hash for message in window.messages if message.role != "system"}
    for candidate in reversed(candidates):
        if _get_user_and_thread(candidate) == owner and any(
            message.hash in hashes for message in reversed(candidate.messages)
        ):
            return candidate
    return None


def _get_user_and_thread(window: Window) -> tuple[str | None, str | None]:
    scope = get_scope(window.api, window.call.body, window.labels)
    return scope.user, scope.thread

"""The output of the sql subcommand."""

import json

import pytest

from context_lab.lab import Lab
from tests.chats import make_user_message
from tests.storage.calls import create_call

NESTED_EXPRESSIONS = [
    "text",
    "[text]",
    "[[text], null]",
    "{'field': [text]}",
    "map([text], [text])",
    "text::enum('\x1b[31mFAILED', 'DB_PASSWORD=correcthorse')",
]


@pytest.mark.parametrize("expression", NESTED_EXPRESSIONS)
def test_control_characters_and_secrets_are_removed_from_nested_values(cli, expression):
    Lab().add(
        [
            create_call(
                [make_user_message("\x1b[31mFAILED"), make_user_message("DB_PASSWORD=correcthorse")]
            )
        ]
    )
    status, output, _ = cli("sql", f"select {expression} as value from blocks")
    assert status == 0
    assert "FAILED" in output and "\x1b" not in output
    assert "DB_PASSWORD=[masked]" in output and "correcthorse" not in output


def test_secret_is_masked_when_the_query_omits_its_label(cli):
    Lab().add(
        [create_call([make_user_message("DB_PASSWORD=correcthorse")], "I used correcthorse.")]
    )
    _, output, _ = cli("sql", "select text, null::varchar as empty from replies", "--json")
    assert json.loads(output) == [{"text": "I used [masked].", "empty": None}]


def test_terminal_shell_receives_escaped_text(shell):
    Lab().add([create_call([make_user_message("\x1b[31mFAILED")])])
    frame = shell.run_line_magic("context", "sql select text from blocks")
    assert list(frame.text) == ["\\x1b[31mFAILED"]

"""Results as JSON, which a notebook prints into its saved output."""

import context_lab as cl
from context_lab.commands.json_output import convert_to_json
from context_lab.views.secret_scanning import create_masker
from tests.server import API_KEY


def convert_result(result, **options):
    return convert_to_json(result, create_masker(result), **options)


def test_key_in_an_answer_is_masked(server):
    server.respond = lambda request: f"Your key is {API_KEY} now."
    result = cl.Agent(model="gpt-4o", client=server.openai()).run("What is my key?")
    assert convert_result(result)["text"] == "Your key is [masked] now."
    assert API_KEY not in str(convert_result(cl.fork(result.trace[0], client=server.openai())))


def test_secret_is_masked_in_an_answer_that_omits_its_label(server):
    server.respond = lambda request: "I will use correcthorse."
    result = cl.Agent(model="gpt-4o", client=server.openai()).run("DB_PASSWORD=correcthorse")
    assert convert_result(result)["text"] == "I will use [masked]."


def test_include_text_false_omits_answers_and_private_settings(server):
    server.respond = lambda request: "Zanzibar"
    result = cl.Agent(model="gpt-4o", client=server.openai()).run("Where?")
    fork = cl.fork(result.trace[0], client=server.openai())
    replay = cl.replay(result.trace, pinned=["Zanzibar"])
    for value in (result, fork, replay, cl.Config(expect=["Zanzibar"])):
        assert "Zanzibar" in str(convert_result(value))
        assert "Zanzibar" not in str(convert_result(value, include_text=False))

import pytest
from openai.types.chat import ChatCompletionMessage

from context_lab.core import LinkedSequence
from context_lab.core.json_codec import dump_compact_json, try_parse_json, try_parse_json_container


def test_shared_lists_and_sdk_objects_are_encoded_as_plain_json():
    messages = LinkedSequence().append(ChatCompletionMessage(role="assistant", content="é"))
    expected = '{"messages":[{"content":"é","role":"assistant"}]}'
    assert dump_compact_json({"messages": messages}) == expected


@pytest.mark.parametrize(
    "text", ["", "{", b"\xff", "[" * 1_000_000], ids=lambda text: repr(text[:3])
)
def test_invalid_json_returns_the_default(text):
    assert try_parse_json(text, "default") == "default"


def test_only_an_object_or_an_array_is_a_container():
    texts = [' {"a": 1}', "[]", '"[]"', "7", "[oops"]
    assert [try_parse_json_container(text) for text in texts] == [{"a": 1}, [], None, None, None]


def test_control_characters_are_accepted_only_without_strict():
    assert try_parse_json_container('["a\nb"]') is None
    assert try_parse_json_container('["a\nb"]', strict=False) == ["a\nb"]

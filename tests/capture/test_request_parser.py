import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_lab.capture.request_parser import RequestParser

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 120) | st.text('a"\\,]} \n\ud800é', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=1), inner),
    max_leaves=8,
)
STYLES = st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 1}])


@given(st.lists(st.tuples(st.dictionaries(st.text("mt", max_size=1), VALUES), STYLES), max_size=6))
def test_parsing_matches_json_loads_after_any_earlier_bodies(bodies):
    parser = RequestParser()
    for body, style in bodies:
        text = json.dumps(body, **style)
        assert json.dumps(parser.parse_body(text.encode()), **style) == text


@given(st.lists(VALUES, min_size=2, max_size=5), VALUES, STYLES)
def test_parsing_matches_json_loads_as_a_request_grows(messages, tools, style):
    parser = RequestParser()
    for end in range(len(messages) + 1):
        text = json.dumps({"messages": messages[:end], "tools": tools}, **style)
        assert json.dumps(parser.parse_body(text.encode()), **style) == text


def test_appended_text_may_close_the_message_list():
    parser = RequestParser()
    parser.parse_body(b'{"messages":[1]}')
    for body in (b'{"messages":[1,2],"stop":[3]}', b'{"messages":[1],"stop":[3]}'):
        assert parser.parse_body(body) == json.loads(body)


def test_a_number_does_not_match_a_cached_prefix_of_it():
    parser = RequestParser()
    assert [parser.parse_body(b'{"a":[%d]}' % n) for n in (1, 12, 1)] == [
        {"a": [n]} for n in (1, 12, 1)
    ]


@pytest.mark.parametrize("body", [b"", b"{", b'{"a":[1,]}', b'{"a":1,}', b'{"a":1}x', b'{"a"}'])
def test_broken_json_is_refused(body):
    with pytest.raises(ValueError):
        RequestParser().parse_body(body)


def test_a_message_seen_before_is_the_same_object_after_a_trim():
    parser, messages = RequestParser(), [{"role": "user", "content": str(n)} for n in range(5)]
    first = parser.parse_body(json.dumps({"messages": messages}).encode())["messages"]
    second = parser.parse_body(json.dumps({"messages": messages[2:]}).encode())["messages"]
    assert all(a is b for a, b in zip(first[2:], second, strict=True))


def test_a_copy_shares_what_is_unchanged_and_notices_a_change_in_place():
    parser, request = RequestParser(), {"messages": [{"content": "a"}, {"content": "b"}]}
    first = parser.copy_request(request, {})
    request["messages"][1]["content"] = "changed"
    second = parser.copy_request(request, first)
    assert first["messages"][1] == {"content": "b"}
    assert second == request
    assert second["messages"][0] is first["messages"][0]

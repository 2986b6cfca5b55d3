from context_lab.core import LinkedSequence
from context_lab.core.redaction import text_mapper
from context_lab.core.redaction.text_mapper import TextMapper


def make_messages(*texts):
    return [{"role": "user", "content": text} for text in texts]


def test_each_message_of_a_growing_shared_list_is_transformed_once(monkeypatch):
    monkeypatch.setattr(text_mapper, "MAX_CACHED_ITEMS", 5)
    texts, transformed = [f"text {index}" for index in range(50)], []
    mapper = TextMapper(lambda text: transformed.append(text) or text.upper())
    history, copies = LinkedSequence(), []
    for message in make_messages(*texts):
        history = history.append(message)
        copies.append(mapper.map_body({"messages": history})["messages"])
    assert transformed == texts
    assert copies[-1] == make_messages(*map(str.upper, texts))
    assert copies[-1].parent is copies[-2]


def test_branches_and_prefixes_of_a_shared_list_are_transformed_separately():
    mapper, history = TextMapper(str.upper), LinkedSequence().extend(make_messages("a", "b", "c"))
    branch = history[:1].extend(make_messages("x"))
    copies = [
        mapper.map_body({"input": items})["input"] for items in (history, branch, history[:2])
    ]
    assert copies == [make_messages(*texts) for texts in ("ABC", "AX", "AB")]
    assert copies[1].parent is copies[0][:1]

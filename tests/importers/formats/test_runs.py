from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages

from tests.importers.logs import (
    CHAT,
    EXPECTED_SECOND_WINDOW,
    TOOL,
    get_block_texts,
    get_tool_names,
    import_records,
)


def test_the_model_runs_of_a_langsmith_tree_are_calls():
    *sent, reply = dumpd(convert_to_messages(CHAT))
    model = {
        "id": "b",
        "parent_run_id": "a",
        "run_type": "llm",
        "inputs": {"messages": [sent]},
        "outputs": {"generations": [[{"message": reply}]]},
        "extra": {"invocation_params": {"model": "gpt-4o", "tools": [TOOL]}},
        "prompt_tokens": 90,
    }
    chain = {"id": "a", "run_type": "chain", "outputs": {"messages": CHAT}, "child_runs": [model]}
    ((window,),) = import_records(chain)
    assert (get_block_texts(window), get_tool_names(window), window.answer) == (
        EXPECTED_SECOND_WINDOW,
        ["weather"],
        "It rains.",
    )
    assert (window.model, window.tokens) == ("gpt-4o", 90)

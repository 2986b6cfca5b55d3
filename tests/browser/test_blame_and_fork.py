"""Blame and fork on a LangChain agent that loses a fact, with the default model."""

import pytest
from playwright.sync_api import expect

LANGCHAIN_AGENT_CELL = """
import context_lab as cl
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

local = cl.local.connect()
model = ChatOpenAI(model=local.model, base_url=local.base_url, api_key=local.api_key, max_tokens=30)
summarising = SummarizationMiddleware(
    model,
    trigger=("messages", 7),
    keep=("messages", 1),
    summary_prompt="{messages}\\n\\nName the main topic of the chat above in five words.",
)
agent = create_agent(
    model,
    system_prompt="You plan trips. Answer in one short sentence.",
    middleware=[summarising],
    checkpointer=InMemorySaver(),
)
for question in (
    "I am going to Lisbon in May. What should I see first?",
    "My locker code at the hotel is 7391. Which dish should I try?",
    "Is the tram a good way to get around?",
    "What is my locker code at the hotel?",
):
    config = {"configurable": {"thread_id": "trip"}}
    state = agent.invoke({"messages": [("user", question)]}, config)
assert "7391" not in state["messages"][-1].text
"""
ASSERTION_CELL = """
[trace] = [trace for trace in cl.Lab().traces if not trace.forked_from]
[summariser] = trace.side_calls
assert (blamed.entered, blamed.left, blamed.summariser.call.id) == (1, 3, summariser.call.id)
assert "7391" in forked.answer and "7391" not in forked.original
assert forked.trace.forked_from == (trace.id, 3)
"""


@pytest.mark.slow
@pytest.mark.browser
def test_blame_identifies_the_summarizer_and_a_fork_restores_the_answer(open_notebook):
    driver = open_notebook(
        "%load_ext context_lab",
        LANGCHAIN_AGENT_CELL,
        "blamed = %context blame 7391\nblamed",
        "forked = %context fork 3 --restore 7391\nforked",
        ASSERTION_CELL,
    )
    driver.run_cells(0, 1, 2)
    expect(driver.locate_cell(2)).to_contain_text("summarised at step 3")
    expect(driver.locate_cell(2)).to_contain_text("the summariser's call")
    driver.run_cells(3)
    expect(driver.locate_cell(3).locator(".jp-OutputArea")).to_contain_text("7391")
    driver.run_cells(4)

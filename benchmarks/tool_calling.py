"""How often the embedded model completes a task through tools that it has never seen.

`python -m benchmarks.tool_calling [TOOL_SET ...]`. The loop is an unchanged LangChain agent.
"""

import re
import sys
from collections import Counter

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI

from benchmarks.tool_tasks import TOOL_SETS
from context_lab import local


@wrap_tool_call
def report_errors(request, handler):
    try:
        return handler(request)
    except Exception as error:
        return ToolMessage(f"Error: {error}", tool_call_id=request.tool_call["id"])


def run_task(agent, task):
    messages = agent.invoke({"messages": [("user", task.prompt)]})["messages"]
    actual_calls = [
        (call["name"], call["args"])
        for message in messages
        for call in getattr(message, "tool_calls", ())
    ]
    has_expected_calls = len(actual_calls) == len(task.calls) and all(
        name == expected_name and arguments.items() >= expected_arguments.items()
        for (name, arguments), (expected_name, expected_arguments) in zip(
            actual_calls, task.calls, strict=True
        )
    )
    answer = messages[-1].content
    succeeded = has_expected_calls and bool(re.search(task.answer_pattern, answer, re.I | re.S))
    print("ok  " if succeeded else "FAIL", task.prompt, actual_calls, repr(answer), file=sys.stderr)
    return succeeded


def main(names):
    endpoint = local.connect()
    model = ChatOpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key, model=endpoint.model)
    tried, passed = Counter(), Counter()
    for tool_set in (TOOL_SETS[name] for name in names):
        agent = create_agent(
            model, tool_set.tools, system_prompt=tool_set.instructions, middleware=[report_errors]
        )
        for task in tool_set.tasks:
            tried[task.kind] += 1
            passed[task.kind] += run_task(agent, task)
    print("| Task | Succeeded |\n|---|---|")
    for kind, count in tried.items():
        print(f"| {kind} | {passed[kind]} of {count} |")
    print(f"| all | {passed.total()} of {tried.total()} |")


if __name__ == "__main__":
    main(sys.argv[1:] or TOOL_SETS)

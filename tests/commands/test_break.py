from jupyter_client.manager import run_kernel

CALL_CELL = """
import openai
client = openai.OpenAI(base_url={url!r}, api_key="none")
for words in (1, 500):
    messages = [dict(role="user", content="word " * words)]
    client.chat.completions.create(model="gpt-4o", messages=messages)
"""


def test_break_pauses_before_sending_and_exposes_the_window(server):
    printed, request_counts, debugger_inputs = [], [], ["p window.tokens", "c"]
    with run_kernel() as kernel:

        def send_input(message):
            request_counts.append(len(server.requests))
            kernel.input(debugger_inputs.pop(0))

        for cell in (
            "%load_ext context_lab",
            "%context break --tokens 100",
            CALL_CELL.format(url=server.url),
        ):
            reply = kernel.execute_interactive(
                cell,
                allow_stdin=True,
                stdin_hook=send_input,
                timeout=120,
                output_hook=lambda message: printed.append(message["content"].get("text", "")),
            )
            assert reply["content"]["status"] == "ok"
    assert (request_counts, len(server.requests)) == ([1, 1], 2)
    assert "508\n" in "".join(printed)

import pytest

from context_lab.providers import count_text, measure
from context_lab.providers.tokens.tool_schema import render_function, render_response_format
from tests.chats import make_system_message, make_user_message


def make_tool(index):
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    return {"name": f"tool_{index}", "description": "Does one thing.", "parameters": schema}


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5", "claude-sonnet-4-5"])
def test_tools_share_one_framing_block(model):
    def measure_tools(tool_count):
        tools = [{"type": "function", "function": make_tool(index)} for index in range(tool_count)]
        return measure(
            {
                "model": model,
                "messages": [make_system_message("Help."), make_user_message("Hi")],
                "tools": tools,
            }
        )

    one_tool, forty_tools = measure_tools(1), measure_tools(40)
    (framing,) = [block for block in forty_tools.blocks if block.kind == "framing"]
    tool_tokens = [block.tokens for block in forty_tools.blocks if block.kind == "tool"]
    assert framing.tokens + sum(tool_tokens) == forty_tools.segments["tools"]
    assert forty_tools.tokens - one_tool.tokens == sum(tool_tokens[1:])


def test_function_is_rendered_as_a_typescript_type():
    schema = {
        "properties": {
            "unit": {"enum": ["c", "f"], "default": "c", "description": "Scale."},
            "at": {"$ref": "#/$defs/Point"},
            "tags": {"type": ["array", "null"], "items": {"type": "string"}},
        },
        "required": ["at"],
        "$defs": {
            "Point": {"properties": {"x": {"type": "integer"}, "next": {"$ref": "#/$defs/Point"}}}
        },
    }
    assert render_function(
        {"name": "f", "description": "One.\n\n  Two.", "parameters": schema}
    ) == (
        '// One.\n// Two.\ntype f = (_: {\n// Scale.\nunit?: "c" | "f", // default: "c"\n'
        "at: { x?: number, next?: any },\ntags?: string[] | null,\n}) => any;\n\n"
    )
    assert render_function({"name": "g"}) == "type g = () => any;\n\n"


def test_exponential_reference_expansion_is_limited():
    levels = {
        str(index): {"properties": {side: {"$ref": f"#/$defs/{index + 1}"} for side in "ab"}}
        for index in range(40)
    }
    schema = {**levels["0"], "$defs": levels}
    assert count_text(render_function({"name": "f", "parameters": schema})) < 30_000


def test_constraints_are_omitted_but_same_named_properties_are_not():
    schema = {"properties": {"default": {"type": "integer", "minimum": 1}}, "required": ["default"]}
    assert render_response_format({"name": "n", "schema": schema}).endswith(
        '## n\n\n{"properties":{"default":{"type":"integer"}}}'
    )


@pytest.mark.parametrize(
    ("model", "choice", "prompt"),
    [
        ("claude-3-5-haiku-latest", "auto", 264),
        ("claude-sonnet-4-20250514", "any", 315),
        ("claude-haiku-4-5", "any", 588),
        ("claude-opus-4-7", "auto", 675),
        ("claude-sonnet-5", "auto", 354),
    ],
)
def test_claudes_tool_prompt_is_the_documented_one(model, choice, prompt):
    request = {
        "model": model,
        "messages": [],
        "tools": [make_tool(1)],
        "tool_choice": {"type": choice},
    }
    assert measure(request, "anthropic").blocks[0].tokens == pytest.approx(prompt, abs=2)

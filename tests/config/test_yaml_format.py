import json
import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import context_lab as cl
from context_lab.commands.context import parse_setting_value
from context_lab.config.yaml_format import parse_settings


def load_config(source):
    Path("c.yaml").write_bytes(source if isinstance(source, bytes) else source.encode())
    return cl.Config.from_yaml("c.yaml")


@pytest.mark.parametrize(
    "source",
    [
        b"budget: 50000\nstrategy: truncate\n",
        b"context:\n  budget: 50_000\n  strategy: truncate\nmodel: other\n",
        b"\xef\xbb\xbfBudget: 50,000\r\n\r\nStrategy: Truncate\r\n",
        "budget: 50k\nstrategy: truncate\n".encode("utf-16"),
        b'{"budget": 50000.0, "strategy": "truncate"}',
        b"---\nbudget: 5e4  # tokens\nstrategy: truncate\n---\n",
        b"context:\n  budget: 050000\nstrategy: truncate\n",
        b"context:\nbudget: 50000\nstrategy: truncate\n",
        b"base: &base {budget: 1, strategy: truncate}\ncontext:\n  <<: *base\n  budget: 50000\n",
    ],
)
def test_equivalent_files_give_the_same_config(source):
    assert load_config(source) == cl.Config(budget=50_000, strategy="truncate")


@pytest.mark.parametrize(
    "text", ["0123", "0x1F", "1_000", "1.10", "1e3", "1:30", "no", "on", "True", "2027-02-30", "="]
)
def test_unquoted_text_is_not_converted(text):
    config = load_config(f"expect: [{text}]\nsaved_facts:\n  a: {text}\ntool_limits:\n  {text}: 5")
    assert config == cl.Config(expect=[text], saved_facts={"a": text}, tool_limits={text: 5})
    assert parse_setting_value("expect", f"[{text}]") == [text]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("context:\n  budget: 8000\nredact:\n  - secret", {"budget": 8000, "redact": ["secret"]}),
        ("deduplicate: no\nsave_text: On", {"deduplicate": False, "save_text": True}),
        ("saved_facts: off\nsmart_context: yes", {"saved_facts": False, "smart_context": True}),
        ("saved_facts: {smoker: no}", {"saved_facts": {"smoker": "no"}}),
        ("history_ratio: .5\nmin_benefit: 10%", {"history_ratio": 0.5, "min_benefit": 0.1}),
        ("prices: {m: {input: 1.250}}", {"prices": {"m": {"input": 1.25}}}),
        ("budget: null\nredact:", {"budget": None, "redact": []}),
        (r"redact: '\bkey\b'", {"redact": [r"\bkey\b"]}),
        (json.dumps({"expect": ["🙂"]}), {"expect": ["🙂"]}),
        ("expect: 'no'", {"expect": ["no"]}),
        ("# no settings", {}),
    ],
)
def test_setting_applies(source, expected):
    assert load_config(source).to_dict() == expected


def test_settings_override_a_preset_beside_the_section():
    config = load_config("preset: support\ncontext:\n  budget: 8k")
    assert config == cl.Config.preset("support", budget=8000)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("budget: 50.000", "budget must be unambiguous, and 50.000 is not: write 50000 or 50"),
        ("budget: 1.000.000", "budget must be a whole number"),
        ("budget: 100%", "budget must be a whole number"),
        ("budget: 1e999", "budget must be a whole number"),
        ("lookback_hours: 1:30", "lookback_hours must be a number"),
        ("lookback_hours: 30m", "lookback_hours must be a number"),
        ("prices:\n  m:\n    input: 0,125", "not '0,125'. The key is 'input'."),
        ("prices:\n  m:\n    input: 1,250", "write 1250 or 1.25"),
        ("tool_limits: {search: 1,000}", "The key is '000'"),
        ("budget: 1\nbudget: 2", "line 2: budget is given twice"),
        ("max_steps: 1\nMax-Steps: 2", "max_steps is given twice"),
        ("budget: 1\ncontext:\n  budget: 2", "budget is given twice"),
        ("tool_limits:\n  search: 1\n  search: 2", "line 3: search is given twice"),
        ("segment_limits: {history: 1, History: 2}", "history is given twice"),
        ("budget: 1\n---\nredact: secret", "expected one YAML document, found 2"),
        ("bugdet: 1", "Did you mean budget?"),
        ("context:\n  budget: 1\nredcat: secret", "Did you mean redact?"),
        ("context:\n  budget: 1\nprivacy:\n  redact: x", "redact has no effect under `privacy:`"),
        ("preset: support\nname: x", "no setting 'name'"),
        ("redact: true", "redact must be a text that is not empty, not True"),
        ("self: x", "no setting 'self'"),
        ("saved_facts:\n  - seat: on the plane", "saved_facts must be a text"),
        (r'redact: "\bkey\b"', "single quotes"),
        ("context: 8000", "`context:` must contain"),
        ("- 1", "the file must contain"),
        ("budget: [1", "invalid YAML"),
        ("budget: !!int many", "invalid YAML"),
        pytest.param("[" * 5000, "invalid YAML", id="deep nesting"),
    ],
)
def test_error_names_the_file_and_the_cause(source, message):
    with pytest.raises(cl.BadSetting, match=rf"^c\.yaml: .*{re.escape(message)}"):
        load_config(source)


@example(text="\x85", price=1e-7, budget=1)
@given(
    text=st.text(st.characters(exclude_characters="\b", exclude_categories=["Cs"]), min_size=1),
    price=st.floats(0, 1e20),
    budget=st.integers(1, 10**9),
)
def test_to_yaml_round_trips(text, price, budget):
    config = cl.Config(expect=[text], prices={text: {"input": price}}, budget=budget)
    assert cl.Config(**parse_settings(config.to_yaml())) == config

"""A secret in any field of a trace appears in no output, whichever field has its label."""

import json
import random
import re
import string

import duckdb
import pytest

import context_lab as cl
from context_lab import views
from context_lab.commands.cli import main
from context_lab.storage.columns import VIEW_DESCRIPTIONS
from tests.secret_fields import APIS, create_calls, decode_output, list_fields

LABEL_TEMPLATES = [
    "AZURE_OPENAI_KEY={}",
    '{{"client_secret": "{}"}}',
    "password: {}",
    "x-api-key: {}",
    "https://example.com/?access_token={}",
]
COMMANDS = [
    "traces",
    "show",
    "show 0 --block 0",
    "show 0 --block 2",
    "diff 0 1",
    "stats",
    "doctor",
    "replay",
    "blame deploy",
    "fork 0 --dry-run",
    "sql from calls",
    "sql select list(text) from blocks",
]


def plant_secrets(api, seed):
    """Give each field its own labelled secret, and the unlabelled secret of another field."""
    generator, fields = random.Random(seed), list_fields(api)
    alphabet = string.ascii_letters + string.digits
    secrets = {field: "".join(generator.choices(alphabet, k=24)) + "7x" for field in fields}
    unlabelled = generator.sample(list(secrets.values()), len(fields))
    texts = {
        field: f"{other} Zanzibar {generator.choice(LABEL_TEMPLATES).format(secrets[field])} end"
        for field, other in zip(fields, unlabelled, strict=True)
    }
    lab = cl.Lab()
    [trace] = lab.add(create_calls(api, texts))
    return lab, trace, secrets


def assert_no_secret(outputs, secrets):
    """A preview may cut a secret, so a prefix or a suffix counts as a leak."""
    decoded = {name: decode_output(output) for name, output in outputs.items()}
    assert any("Zanzibar" in output for output in decoded.values())
    leaks = [
        (name, field)
        for name, output in decoded.items()
        for field, secret in secrets.items()
        if secret[:8] in output or secret[-8:] in output
    ]
    assert leaks == []


def read_table(path):
    with duckdb.connect() as connection:
        return repr(connection.execute(f"from '{path}'").fetchall())


@pytest.mark.parametrize("export_format", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("api", APIS)
def test_exports_hold_no_secret_and_can_be_imported(api, export_format):
    lab, trace, secrets = plant_secrets(api, seed=export_format)
    directory = lab.export("export", format=export_format)
    outputs = {path.name: read_table(path) for path in directory.iterdir()}
    assert len(outputs) == len(VIEW_DESCRIPTIONS)
    outputs["numbers"] = read_table(lab.export(f"numbers.{export_format}", text=False))
    assert_no_secret(outputs, secrets)

    [imported] = cl.Lab("imported.duckdb").load(directory)
    for original, window in zip(trace, imported, strict=True):
        assert [(b.role, b.kind) for b in window.blocks] == [
            (b.role, b.kind) for b in original.blocks
        ]
        assert all(json.loads(b.text) for b in window.blocks if b.kind == "call")


@pytest.mark.parametrize("api", APIS)
def test_an_unmasked_export_holds_every_planted_secret(api):
    lab, _, secrets = plant_secrets(api, seed=0)
    output = decode_output(lab.export("calls.jsonl", mask=False).read_text())
    assert [field for field, secret in secrets.items() if secret not in output] == []


@pytest.mark.parametrize("api", APIS)
def test_reports_and_saved_outputs_hold_no_secret(api):
    lab, trace, secrets = plant_secrets(api, seed=1)
    results = {
        "lab": lab,
        "traces": lab.traces,
        "window": trace[0],
        "diff": cl.diff(*trace),
        "blame": cl.blame(trace, secrets["error"]),
        "doctor": cl.doctor([trace]),
        "replay": cl.replay(trace, budget=600),
        "stats": cl.stats([trace]),
    }
    outputs = {}
    for name, result in results.items():
        report = cl.report(result, "report.html").read_text("utf-8")
        outputs[f"{name} report"] = re.sub(r'(?s)id="plotly">.*', "", report)
        outputs[f"{name} text"] = views.text(result, save_text=True)
        for save_text in (False, True):
            bundle = cl.show(result, save_text=save_text).build_mime_bundle()
            outputs[f"{name} {save_text=}"] = json.dumps(bundle)
    assert_no_secret(outputs, secrets)


@pytest.mark.parametrize("api", APIS)
def test_command_output_holds_no_secret(api, capsys):
    _, _, secrets = plant_secrets(api, seed=2)
    outputs = {}
    for command in (*COMMANDS, *(f"{command} --json" for command in COMMANDS)):
        assert main(command.split()) == 0, capsys.readouterr()
        outputs[command] = "".join(capsys.readouterr())
    assert_no_secret(outputs, secrets)

"""Views in a real kernel, as nbconvert and other runners see them."""

import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from context_lab.views.escaping import decode_payload
from context_lab.views.jupyter.widget import MIME_TYPE
from tests.server import Server

ROOT = Path(__file__).parents[2]
CELLS = [
    "%load_ext context_lab\nimport openai, context_lab as cl\nclient = openai.OpenAI()",
    "%context",
    "from tests.views.sample_traces import build_private_messages\n"
    "messages = build_private_messages(unsafe_text='')\n"
    "for end in (2, 4, 6):\n"
    "    client.chat.completions.create(model='gpt-4o', messages=messages[:end])",
    "cl.Lab.get_active().latest()[1]",
    "window = _\n%unload_ext context_lab\nwindow",
]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS)])
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        directory = tmp_path_factory.mktemp("notebook")
        lab = {"CONTEXT_LAB_DB": str(directory / "lab.duckdb"), "PYTHONPATH": str(ROOT)}
        for name, value in (server.env | lab).items():
            patch.setenv(name, value)
        return NotebookClient(notebook, resources={"metadata": {"path": directory}}).execute()


def test_live_output_is_saved_with_the_calls_that_later_cells_made(notebook):
    [output] = notebook.cells[1].outputs
    assert len(decode_payload(output.data[MIME_TYPE]["scene"])["recording"]["steps"]) == 3
    assert "3 steps" in output.data["text/html"]
    assert "3 steps" in output.data["text/plain"]


def test_window_formatter_applies_until_the_extension_is_unloaded(notebook):
    assert MIME_TYPE in notebook.cells[3].outputs[0].data
    assert list(notebook.cells[4].outputs[0].data) == ["text/plain"]


def test_saved_notebook_is_small_and_has_no_text_even_with_widget_state(notebook):
    assert notebook.metadata.widgets
    serialized = json.dumps(notebook)
    assert len(serialized) < 60_000
    assert "Quentin" not in serialized


def test_converted_notebook_shows_the_views(notebook):
    without_widget_state = nbformat.v4.new_notebook(cells=notebook.cells)
    assert "% full, normal" in HTMLExporter().from_notebook_node(without_widget_state)[0]

"""Run the installed quick start in a kernel, then record through the openai client and query it."""

from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

from context_lab.commands.lessons import NOTEBOOKS_DIRECTORY

WIDGET = "application/vnd.jupyter.widget-view+json"
EXTRA_CELLS = [
    "with cl.trace('own'):\n"
    "    client.chat.completions.create(model=model, messages=messages, max_tokens=5)",
    "%context show own",
    "rows = %context sql select tokens from steps join (select trace from traces "
    "where name = 'own') using (trace)\n"
    "assert len(rows) == 1 and rows.tokens[0] > 10, rows",
    "assert cl.figure(cl.Lab.active().trace('own')).data",
    "from context_lab.views.jupyter.kernel import get_kernel_views\n"
    "assert get_ipython().kernel.comm_manager.get_comm(get_kernel_views().extension_comm.id)",
]

notebook = nbformat.read(NOTEBOOKS_DIRECTORY / "00_quick_start.ipynb", 4)
notebook.cells += map(nbformat.v4.new_code_cell, EXTRA_CELLS)
with TemporaryDirectory() as directory:
    NotebookClient(notebook, resources={"metadata": {"path": directory}}).execute()
for cell in notebook.cells:
    outputs = cell.get("outputs", ())
    assert not any("Traceback" in str(output) for output in outputs), outputs
    if cell.source in ("%context", "%context show own"):
        [output] = outputs
        assert WIDGET in output.data and "% full" in output.data["text/html"], output
print("The quick start runs.")

"""Importing this loads what a kernel loads once, so that a benchmark's processes start warm."""

from importlib import import_module

import context_lab as cl

for name in cl.__all__:
    getattr(cl, name)
for name in ("duckdb", "pandas", "tqdm.auto", "context_lab.views.jupyter.widget"):
    import_module(name)
cl.measure({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]})

"""Render pages as one self-contained HTML document that works offline."""

import hashlib
import json
import sys
from base64 import b64encode
from dataclasses import replace

from tqdm.auto import tqdm

from context_lab.lab import Lab
from context_lab.views.assets import read_asset
from context_lab.views.escaping import encode_payload
from context_lab.views.page import Inspector, Page
from context_lab.views.renderers.html import render_html
from context_lab.views.renderers.json import JsonRenderer
from context_lab.views.renderers.static_parts import iterate_static_parts
from context_lab.views.secret_scanning import get_page_masker
from context_lab.views.text_policy import TextPolicy
from context_lab.views.theme import get_trace_title

_DOCUMENT_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'; script-src 'sha256-{script_hash}' blob:">
<link rel="icon" href="data:,">
<title>Context Lab report</title>
<style>
:root {{ color-scheme: light dark; --page: #f4f5f7; --jp-ui-font-color0: #111 }}
@media (prefers-color-scheme: dark) {{
  :root {{ --page: #111; --jp-layout-color1: #212121; --jp-ui-font-color0: #fff;
    --jp-brand-color1: #5aa9f0 }}
}}
body {{ max-width: 1360px; margin: 0 auto; padding: 14px; background: var(--page);
  color: var(--jp-ui-font-color0); font: 13px system-ui, sans-serif }}
h1 {{ display: inline; margin-right: 10px; font-size: 15px }}
main {{ margin-top: 10px }}
</style>
</head>
<body>
<header><h1>Context Lab report</h1> {notice}</header>
<main id="report">{static_html}</main>
<script type="application/json" id="scenes">{payloads}</script>
<script type="text/plain" id="plotly">{plotly}</script>
<script>{script}</script>
</body>
</html>
"""


def render_report(pages: list[Page], lab: Lab | None, *, include_text: bool, mask: bool) -> str:
    """Return a document with the payloads of `pages`, and static HTML of the first page."""
    if not include_text:
        pages = [_remove_trace_names(page) for page in pages]
    policies = [TextPolicy(include_text, get_page_masker(page) if mask else None) for page in pages]
    payloads, labels = [], []
    for index, page in enumerate(tqdm(pages, "Report", delay=2, leave=False)):
        renderer = JsonRenderer(policies[index], lab, max_text_length=sys.maxsize)
        payloads.append(encode_payload(renderer.render_page(page)))
        labels.append([str(index), policies[index].sanitize_text(_get_page_label(page))])
    script = read_asset("report.js")
    return _DOCUMENT_TEMPLATE.format(
        notice=_describe_contents(include_text, mask),
        static_html=render_html(iterate_static_parts(pages[0], lab), policies[0]),
        payloads=json.dumps({"traces": labels, "scenes": payloads}).replace("<", "\\u003c"),
        plotly=encode_payload(read_asset("plotly.js")),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _describe_contents(include_text: bool, mask: bool) -> str:
    if not include_text:
        return "It holds no text."
    return f"It holds the conversation's text. Secrets are {'masked' if mask else 'not masked'}."


def _remove_trace_names(page: Page) -> Page:
    """Return `page` without trace names, which an imported log may derive from message text."""
    parts = [
        replace(part, trace=replace(part.trace, name=None)) if isinstance(part, Inspector) else part
        for part in page.parts
    ]
    return replace(page, parts=parts)


def _get_page_label(page: Page) -> str:
    trace_titles = (get_trace_title(inspector.trace) for inspector in page.inspectors)
    return page.title or next(trace_titles, "")

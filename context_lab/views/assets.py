"""Access to the front-end bundle that extension/build.mjs generates."""

from importlib.resources import files


def read_asset(name: str) -> str:
    return (files("context_lab.views") / "labextension" / "static" / name).read_text("utf-8")

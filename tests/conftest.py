import os
from pathlib import Path

import pytest
from hypothesis import settings

from context_lab.local.embedder import is_runtime_installed
from tests.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

if os.environ.get("CONTEXT_LAB_CORPUS"):
    os.environ["CONTEXT_LAB_CORPUS"] = str(Path(os.environ["CONTEXT_LAB_CORPUS"]).resolve())

# Tests must not call a provider with the developer's keys, or send telemetry to a framework.
for name in list(os.environ):
    if name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
        del os.environ[name]
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("embedder") and not is_runtime_installed():
        pytest.skip("the local embedder needs onnxruntime, which is not installed")


@pytest.fixture(autouse=True)
def isolated_directory(tmp_path, monkeypatch):
    """Run each test in an empty working directory, with its own lab file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONTEXT_LAB_DB", str(tmp_path / ".context_lab" / "lab.duckdb"))


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def corpus():
    """The directory of third-party data. Tests that use it are skipped if it is not set."""
    if not os.environ.get("CONTEXT_LAB_CORPUS"):
        pytest.skip("CONTEXT_LAB_CORPUS is not set")
    return Path(os.environ["CONTEXT_LAB_CORPUS"])

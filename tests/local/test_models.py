import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from context_lab import local
from context_lab.errors import ModelError
from context_lab.local import convert, models


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (None, True),
        ("local", True),
        (local.SMALLEST_MODEL, True),
        (Path("~/weights/model.gguf"), True),
        ("owner/Name-GGUF", True),
        ("hf:owner/name", True),
        ("gpt-4o-mini", False),
        ("meta-llama/llama-3.1-8b-instruct", False),
    ],
)
def test_local_model_names_are_recognized(name, expected):
    assert local.is_local_model(name) is expected


def test_environment_variable_overrides_the_default_model(monkeypatch):
    monkeypatch.setenv("CONTEXT_LAB_MODEL", "owner/name")
    assert local.resolve_model_name() == "owner/name"
    assert local.is_local_model("owner/name")


@pytest.mark.parametrize("name", ["gone.gguf", "./a/b/gone.gguf", "~/a/b/gone.gguf", "gpt-4o"])
def test_invalid_name_is_not_requested_from_the_hub(name):
    with pytest.raises(ModelError, match=r"no model file|neither a GGUF file"):
        models.get_gguf_path(name)


def test_preferred_quantization_is_selected():
    files = ["README.md", "m-f16.gguf", "mmproj-Q4_K_M.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf"]
    assert models.select_gguf_file("a/b", files) == "m-Q4_K_M.gguf"
    assert models.select_gguf_file("a/b", files[:2]) == "m-f16.gguf"
    with pytest.raises(ModelError, match="single GGUF"):
        models.select_gguf_file("a/b", ["m-00001-of-00002.gguf"])


def test_unsupported_family_is_rejected_before_downloading_weights(monkeypatch):
    Path("any.json").write_text(json.dumps({"model_type": "gpt2"}))
    monkeypatch.setattr(convert, "download_file", lambda repo, file: Path("any.json"))
    with pytest.raises(ModelError, match="Name a GGUF build"):
        convert.convert_to_gguf("a/b", Path("out.gguf"))


def test_interrupted_conversion_leaves_no_files(monkeypatch, tmp_path):
    def raise_interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(convert, "_add_weights", lambda *args: None)
    monkeypatch.setattr(convert.gguf.GGUFWriter, "write_tensors_to_file", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        convert.convert_to_gguf(local.SMALLEST_MODEL, tmp_path / "out.gguf")
    assert not list(tmp_path.glob("out*"))


def test_two_processes_convert_once(tmp_path):
    script = f"from context_lab.local import models; models.get_gguf_path({local.SMALLEST_MODEL!r})"
    command, env = [sys.executable, "-c", script], os.environ | {"CONTEXT_LAB_CACHE": str(tmp_path)}
    processes = [subprocess.Popen(command, env=env, stderr=subprocess.PIPE) for _ in range(2)]
    assert sorted(b"Converting" in process.communicate()[1] for process in processes) == [
        False,
        True,
    ]
    assert [process.returncode for process in processes] == [0, 0]
    assert len(list(tmp_path.glob("models/*.gguf"))) == 1

"""Resolve a model name to a local GGUF file."""

import os
from pathlib import Path

from context_lab.errors import ModelError
from context_lab.local import download

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALLEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_QUANTIZATIONS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0", "")  # in order of preference


def resolve_model_name(model: str | os.PathLike[str] | None = None) -> str:
    """Return the name under which `model` is served and recorded."""
    if model is None or model == "local":
        return os.environ.get("CONTEXT_LAB_MODEL") or DEFAULT_MODEL
    return os.fspath(model)


def is_local_model(model: str | os.PathLike[str] | None) -> bool:
    """Return whether `model` names a model to run locally.

    Hosted providers also name models `owner/name`, so a repository needs the prefix `hf:` unless it
    is in the default model's family or its name ends in GGUF.
    """
    name = resolve_model_name(model)
    return (
        name == resolve_model_name()
        or name.startswith(("hf:", "HuggingFaceTB/SmolLM"))
        or name.lower().endswith((".gguf", "-gguf"))
    )


def get_gguf_path(name: str) -> Path:
    """Return the GGUF file of the model `name`, downloading and converting it on first use."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    parts = name.removeprefix("hf:").split("/", 2)
    repository = "/".join(parts[:2])
    if name.lower().endswith(".gguf"):
        if len(parts) < 3 or path.is_absolute() or path.parent.is_dir() or name[0] == ".":
            raise ModelError(f"There is no model file at {path}.")
        return download.download_file(repository, parts[2])
    if len(parts) != 2 or not all(parts):
        raise ModelError(f"{name!r} is neither a GGUF file nor a repository such as owner/name.")
    return (
        _download_gguf(repository)
        if repository.lower().endswith("gguf")
        else _get_converted_gguf(repository)
    )


def _get_cache_directory() -> Path:
    from platformdirs import user_cache_path

    directory = (
        Path(os.environ.get("CONTEXT_LAB_CACHE") or user_cache_path("context-lab")) / "models"
    )
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _download_gguf(repository: str) -> Path:
    """Download the preferred GGUF file. The choice is cached, so later starts work offline."""
    selection_path = _get_cache_directory() / f"{repository.replace('/', '--')}.choice"
    if not (filename := selection_path.read_text("utf-8") if selection_path.exists() else ""):
        filename = select_gguf_file(repository, download.list_files(repository))
        selection_path.write_text(filename, "utf-8")
    return download.download_file(repository, filename)


def select_gguf_file(repository: str, files: list[str]) -> str:
    """Return the single-file GGUF model among `files` with the preferred quantization."""
    candidates = [
        filename
        for filename in files
        if filename.endswith(".gguf") and "-of-" not in filename and "mmproj" not in filename
    ]
    if not candidates:
        raise ModelError(f"{repository} has no model in a single GGUF file.")
    return next(
        file
        for quantization in _QUANTIZATIONS
        for file in candidates
        if quantization in file.lower()
    )


def _get_converted_gguf(repository: str) -> Path:
    from filelock import FileLock

    target = _get_cache_directory() / f"{repository.replace('/', '--')}.v1.gguf"
    if not target.exists():
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():  # another process may have converted it meanwhile
                from context_lab.local.convert import convert_to_gguf

                convert_to_gguf(repository, target)
    return target

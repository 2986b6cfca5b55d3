"""Encode texts as unit vectors, with a small local model or an embeddings endpoint."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from context_lab.errors import ModelError

Vectors = NDArray[np.float32]  # one unit-length row per text
TextEncoder = Callable[[Sequence[str]], Vectors]

DEFAULT_EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # the sequence length that the default model was trained for
MAX_CHARACTERS = 2000  # covers MAX_TOKENS, and is within every endpoint's limit
ENDPOINT_BATCH_SIZE = 96  # texts per request
_load_lock = threading.Lock()


class RuntimeMissingError(ModelError):
    """onnxruntime is not installed, so no retry can load a local embedding model."""


def is_runtime_installed() -> bool:
    return find_spec("onnxruntime") is not None


def get_encoder(model: str | None = None, url: str | None = None) -> TextEncoder:
    """Return the cached encoder of `model`, which is on the Hub, in a directory or at `url`."""
    with _load_lock:
        return _load_encoder(model or DEFAULT_EMBEDDING_MODEL, url)


@cache
def _load_encoder(model: str, url: str | None) -> TextEncoder:
    return EndpointEncoder(model, url) if url else OnnxEncoder(model)


class OnnxEncoder:
    """A sentence-transformers model in ONNX form, with mean pooling."""

    def __init__(self, model: str) -> None:
        if not is_runtime_installed():
            raise RuntimeMissingError(
                "The local embedder needs onnxruntime, which has no build for Python 3.15 or "
                "Intel Macs. Set embedding_url, or install Context Lab on Python 3.14."
            )
        try:
            self._tokenize = _load_tokenizer(_get_model_file(model, "tokenizer.json"))
            self._session = _create_session(_get_model_file(model, "onnx/model_quantized.onnx"))
        except Exception as error:
            raise ModelError(f"The embedder {model} could not be loaded: {error}") from error
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]

    def __call__(self, texts: Sequence[str]) -> Vectors:
        # No batching: quantization scales span a batch, so each vector would depend on the others.
        return _normalize_rows([self._encode_text(_truncate_text(text)) for text in texts])

    def _encode_text(self, text: str) -> Any:
        tokens = self._tokenize(text)
        # Truncate to `MAX_TOKENS`, but keep the final separator token.
        ids = np.array([tokens[:-1][: MAX_TOKENS - 1] + tokens[-1:]], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        return self._session.run(None, {name: feed[name] for name in self._input_names})[0][0].mean(
            0
        )


class EndpointEncoder:
    """An OpenAI-compatible `/embeddings` endpoint."""

    def __init__(self, model: str, url: str) -> None:
        import openai

        base_url = url.rstrip("/").removesuffix("/embeddings")
        # OPENAI_API_KEY is sent only to the OpenAI base URL.
        is_openai_url = (
            os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1").rstrip("/") == base_url
        )
        api_key = os.environ.get("CONTEXT_LAB_EMBEDDING_KEY")
        api_key = api_key or (os.environ.get("OPENAI_API_KEY") if is_openai_url else None)
        self._client = openai.OpenAI(base_url=base_url, api_key=api_key or "none", timeout=30)
        self._model = model

    def __call__(self, texts: Sequence[str]) -> Vectors:
        rows: list[list[float]] = []
        for start in range(0, len(texts), ENDPOINT_BATCH_SIZE):
            batch = [
                _truncate_text(text) or " " for text in texts[start : start + ENDPOINT_BATCH_SIZE]
            ]
            response = self._client.embeddings.create(
                model=self._model, input=batch, encoding_format="float"
            )
            rows += [item.embedding for item in sorted(response.data, key=lambda item: item.index)]
        return _normalize_rows(rows)


def _truncate_text(text: str) -> str:
    return text[:MAX_CHARACTERS].encode("utf-8", "replace").decode()


def _normalize_rows(rows: Sequence[Any]) -> Vectors:
    vectors = np.array(rows, dtype=np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


def _get_model_file(model: str, filename: str) -> Path:
    if Path(model).is_dir():
        return Path(model, filename)
    from context_lab.local.download import download_file

    return Path(download_file(model, filename))


def _load_tokenizer(path: Path) -> Callable[[str], list[int]]:
    from tokenizers import Tokenizer

    spec = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
    tokenizer = Tokenizer.from_str(json.dumps(spec)).compile()
    return lambda text: list(tokenizer.encode(text).ids)


def _create_session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Texts are short, so one thread suffices.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

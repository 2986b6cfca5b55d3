"""Convert the safetensors of a SmolLM2 model into a quantized GGUF file."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray
from tqdm.auto import tqdm

from context_lab.core import Json
from context_lab.errors import ModelError
from context_lab.local.download import download_file

_QuantizationType = gguf.GGMLQuantizationType
_MIN_HIDDEN_SIZE_FOR_4_BITS = 1024  # smaller models degrade at 4 bits, and are fast enough at 8


def convert_to_gguf(repository: str, target: Path) -> None:
    """Write the GGUF file `target` atomically. The caller must hold its lock."""
    config, tokenizer = (
        _download_json(repository, "config.json"),
        _download_json(repository, "tokenizer.json"),
    )
    _validate_model_family(repository, config, tokenizer)
    partial_path = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial_path, "llama")
    try:
        _add_hyperparameters(writer, config)
        _add_vocabulary(
            writer, config, tokenizer, _download_json(repository, "tokenizer_config.json")
        )
        _add_weights(writer, config, download_file(repository, "model.safetensors"))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        partial_path.replace(target)
    except (OSError, ValueError, KeyError) as error:
        raise ModelError(f"Could not convert {repository} into {target}: {error}") from error
    finally:
        writer.close()
        partial_path.unlink(missing_ok=True)


def _download_json(repository: str, filename: str) -> Json:
    return dict(json.loads(download_file(repository, filename).read_bytes()))


def _validate_model_family(repository: str, config: Json, tokenizer: Json) -> None:
    """Reject other model families, which would convert without error but generate garbage."""
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    has_smollm_pretokenizer = [step["type"] for step in steps] == ["Digits", "ByteLevel"]
    if (
        config.get("model_type") != "llama"
        or config.get("rope_scaling")
        or not has_smollm_pretokenizer
    ):
        raise ModelError(
            f"{repository} is not of the SmolLM2 family, the only one converted from safetensors. "
            "Name a GGUF build of it, as owner/name-GGUF or owner/name/file.gguf."
        )


def _add_hyperparameters(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(
    writer: gguf.GGUFWriter, config: Json, tokenizer: Json, tokenizer_config: Json
) -> None:
    special_ids = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special_ids
    tokens = sorted(ids, key=ids.__getitem__)
    token_types = [
        gguf.TokenType.CONTROL if token in special_ids else gguf.TokenType.NORMAL
        for token in tokens
    ]
    merges = [
        merge if isinstance(merge, str) else " ".join(merge)
        for merge in tokenizer["model"]["merges"]
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])


def _add_weights(writer: gguf.GGUFWriter, config: Json, weights_path: Path) -> None:
    tensors = SafetensorsLocal(weights_path).tensors
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source, tensor in tqdm(tensors.items(), "Converting the model", unit="tensor", leave=False):
        name = names.get_name(source, try_suffixes=(".weight",)) or source
        values = _decode_floats(tensor.mmap_bytes(), tensor.dtype).reshape(tensor.shape)
        quantization_type = _choose_quantization_type(name, values.ndim, config)
        writer.add_tensor(
            name,
            gguf.quantize(_interleave_rotary_rows(name, values, config), quantization_type),
            raw_dtype=quantization_type,
        )


def _decode_floats(raw: NDArray[Any], dtype: str) -> NDArray[np.float32]:
    if dtype == "BF16":  # numpy has no such type; it is the upper half of a float32
        return (np.asarray(raw).view("<u2").astype(np.uint32) << 16).view(np.float32)
    return np.asarray(raw).view({"F16": "<f2", "F32": "<f4"}[dtype]).astype(np.float32)


def _choose_quantization_type(
    name: str, dimensions: int, config: Json
) -> gguf.GGMLQuantizationType:
    if dimensions == 1:
        return _QuantizationType.F32
    return (
        _QuantizationType.Q4_0
        if name.startswith("blk.") and config["hidden_size"] >= _MIN_HIDDEN_SIZE_FOR_4_BITS
        else _QuantizationType.Q8_0
    )


def _interleave_rotary_rows(
    name: str, values: NDArray[np.float32], config: Json
) -> NDArray[np.float32]:
    """Reorder the query and key weights for llama.cpp's rotary position embedding.

    It pairs the adjacent rows of an attention head; the source pairs the head's two halves.
    """
    if not name.endswith(("attn_q.weight", "attn_k.weight")):
        return values
    half_head_size = config["hidden_size"] // config["num_attention_heads"] // 2
    return (
        values.reshape(-1, 2, half_head_size, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    )

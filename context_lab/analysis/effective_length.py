"""Published effective context lengths: how much of its window a model uses reliably.

NoLiMa (Modarressi et al., arXiv:2502.05167) gives the longest window at which a model keeps 85% of
its base score. RULER (Hsieh et al., arXiv:2404.06654) gives the longest at which it beats
Llama-2-7B at 4k. The two are not comparable; where both list a model, the stricter NoLiMa is used.
"""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class EffectiveLength:
    """A model's effective length in tokens, and the benchmark that measured it."""

    tokens: int
    source: str
    bound: str = ""  # "<" or ">" if the length is outside the benchmark's range


# Keys are patterns for the lowercase alphanumeric model name; values are thousands of tokens.
_NOLIMA_LENGTHS = {
    r"gpt4omini(\d{8})?$": "<1",
    r"gpt4o(\d{8})?$": "8",
    "claude35sonnet": "4",
    "llama3370b": "2",
    "llama31(405|70)b": "2",
    "llama318b": "1",
    "llama4maverick": "2",
    "llama4scout": "1",
    "gemini15pro": "2",
    "gemini15flash(?!8b)": "<1",
    "gemini20flash(?!lite)": "4",
    "gemma3(27|4)b": "<1",
    "gemma312b": "1",
    "jamba15mini": "<1",
    "commandrplus": "<1",
    "mistrallarge(2407|2$)": "2",
}
_RULER_LENGTHS = {
    "gpt41106preview": "64",
    "jamba15large": ">128",
    "qwen25(14|7)binstruct1m": ">128",
    "qwen3(235ba22b|14b|32b)": ">128",
    "qwen3(30ba3b|8b|4b)": "64",
    "qwen272b": "32",
    "qwen1572b": "8",
    "exaone4032b": ">128",
    "exaone4012b": "32",
    "mistrallarge(instruct)?2411": "64",
    "commandr082024": "64",
    "commandr($|v01|35b)": "32",
    "glm49b": "64",
    "mixtral8x(22|7)b": "32",
    "yi34b200k": "32",
    "phi3(mini|medium)128k": "32",
    "mistral7b": "16",
    "mistralnemo": "16",
    "dbrx": "8",
}


@lru_cache(maxsize=256)
def get_effective_length(model: str | None) -> EffectiveLength | None:
    """Return the published effective length of `model`, or None if there is none."""
    name = re.sub(r"[^a-z0-9]", "", (model or "").lower())
    for source, table in (("NoLiMa", _NOLIMA_LENGTHS), ("RULER", _RULER_LENGTHS)):
        for pattern, length in table.items():
            if re.search(pattern, name):
                return EffectiveLength(
                    int(length.lstrip("<>")) * 1000, source, length.rstrip("0123456789")
                )
    return None

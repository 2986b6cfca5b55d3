"""Represent each block of a history as a labelled source of passages."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from context_lab.compaction.passages.json_records import format_inline
from context_lab.compaction.passages.passage import Passage
from context_lab.compaction.passages.rendering import OPENING, SEQUEL, SPOKEN, parse_summary
from context_lab.compaction.passages.splitting import (
    SplitText,
    is_speech,
    parse_structured_data,
    split_passages,
)
from context_lab.core import Block, Message
from context_lab.text.identifiers import extract_weighted_terms

ARGUMENT = 110  # characters of one argument in a label
SIGNATURE = 200
_COMMAND = re.compile(
    r"```[\w-]*\n(.+?)```|(<function=.+)|^Action: *(.+)", re.DOTALL | re.MULTILINE
)


class PassageSource(NamedTuple):
    """`voice` is user, assistant, call or output. `clock` counts the model's replies so far."""

    origin: int
    position: int
    clock: int
    voice: str
    label: str
    label_terms: tuple[str, ...]
    passages: tuple[Passage, ...]
    terms: tuple[str, ...]
    names: tuple[str, ...]
    is_json: bool
    shortlist: PassageShortlist | None = None


class PassageShortlist(NamedTuple):
    """The remaining candidates of a source that an earlier compaction has scored."""

    places: tuple[int, ...] = ()
    names: tuple[str, ...] = ()


def build_sources(history: Sequence[Message], start: int, clock: int) -> Iterator[PassageSource]:
    """The sources of the messages from `start` on."""
    for origin, message in enumerate(history[start:], start):
        clock += message.role == "assistant" and history[origin - 1].role != "assistant"
        for position, block in enumerate(message.blocks if message.role != "system" else ()):
            if block.segment == "memory" and block.text.startswith((OPENING, SEQUEL)):
                for voice, label, passages in parse_summary(block.text):
                    clock += voice == "output"
                    asked = (
                        ()
                        if label in SPOKEN
                        else extract_weighted_terms(label.partition("(")[2] or label)
                    )
                    yield PassageSource(
                        origin, position, clock, voice, label, asked, *SplitText.of(passages)
                    )
            elif block.kind != "reasoning":
                yield build_source(history, origin, position, clock)


def build_source(
    history: Sequence[Message], origin: int, position: int, clock: int
) -> PassageSource:
    block = history[origin].blocks[position]
    if block.kind == "call":
        label, asked, rest = format_call_signature(block.tool, block.text)
        return PassageSource(
            origin, position, clock, "call", f"called {label}", asked, *split_passages(rest, "call")
        )
    voice, label, asked = _speaker(history, origin, block)
    return PassageSource(
        origin, position, clock, voice, label, asked, *split_passages(block.text, voice)
    )


@lru_cache(maxsize=8192)
def format_call_signature(tool: str | None, arguments: str) -> tuple[str, tuple[str, ...], str]:
    """A call on one short line, the terms there, and the arguments that it had no room for."""
    value = parse_structured_data(arguments)
    shown, rest, room = [], [], SIGNATURE
    for key, item in (value if isinstance(value, dict) else {"": arguments}).items():
        text = " ".join(format_inline(item).split())
        if isinstance(item, dict | list) and len(text) > ARGUMENT // 3:
            rest.append(json.dumps({key: item}, default=str))
            text = "…"
        elif len(text) > min(room, ARGUMENT):
            rest.append(str(item))
            text = text[: max(0, min(room, ARGUMENT // 2))].rpartition(" ")[0] + "…"
        room -= len(text)
        if room > 0:
            shown.append((f"{key}=" if key else "", text))
    label = f"{tool}({' '.join(key + text for key, text in shown)})"
    return label, extract_weighted_terms(" ".join(text for _, text in shown)), "\n".join(rest)


def _speaker(history: Sequence[Message], at: int, block: Block) -> tuple[str, str, tuple[str, ...]]:
    if block.role == "assistant":
        return "assistant", "assistant", ()
    if block.kind == "result" or block.call_id:
        call = _call_of(history, at, block)
        label, asked, _ = (
            format_call_signature(call.tool, call.text)
            if call
            else (block.tool or "a tool", (), "")
        )
        return "output", f"{label} returned", asked
    if block.segment in ("memory", "knowledge"):
        return "output", f"retrieved {block.segment}", ()
    command = _command(history[at - 1]) if at else ""
    if block.segment == "history" and is_speech(block.text, after_command=bool(command)):
        return "user", "user", ()
    return (
        "output",
        f"output of `{command}`" if command else "output",
        extract_weighted_terms(command),
    )


def _call_of(history: Sequence[Message], at: int, result: Block) -> Block | None:
    """The nearest earlier call with the result's id, as ids may be used again."""
    for index in range(at, max(-1, at - 200), -1):
        for block in history[index].blocks:
            if block.kind == "call" and block.call_id == result.call_id:
                return block
    return None


def _command(message: Message) -> str:
    """What an assistant that has no tools wrote for its harness to run, shortened."""
    *_, found = None, *_COMMAND.finditer(message.text if message.role == "assistant" else "")
    if not found:
        return ""
    text = (found[1] or found[3] or "").strip().partition("\n")[0]
    text = " ".join((text or re.sub(r"</?\w+=?|>", " ", found[0][:500])).split())
    return text if len(text) <= ARGUMENT else text[:ARGUMENT].rpartition(" ")[0] + "…"

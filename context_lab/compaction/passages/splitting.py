"""Split any text into passages: records, table rows, lines of code or logs, and sentences."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from context_lab.compaction.passages.json_records import split_records
from context_lab.compaction.passages.passage import DATA_KINDS, MAX_PASSAGE_CHARACTERS, Passage
from context_lab.core.json_codec import parse_json_at
from context_lab.text.identifiers import STANDALONE_WEIGHTS, TERM_WEIGHTS, extract_weighted_terms

REMEMBERED = 6_000_000  # characters of text whose passages are kept for the next compaction
FALSE_STARTS = 20  # a text with this many things that only look like JSON is code

_JSON = re.compile(r'(?:\[\s*){0,2}\{\s*"')
_SENTENCE_END = re.compile(r"(?<=[a-z)\"'\d][.!?])\s+(?=[^a-z])|(?<=[。！？])")
_PAIR = re.compile(
    r"\s*(?:[-*•] |\d+\. )?\**([^\W\d][\w -]{0,28})\**:\**\s+\S.{0,70}(?<![,;{(\[:])"
)
_ERROR = re.compile(
    r"Error: |Exception: |ERROR|FAIL|FATAL|CRITICAL|fatal: |error: |panic: | denied"
)
_DEFINITION = re.compile(
    r"[\s\d:→|+-]*(?:(?:export|public|private|pub|static|async|default) )*"
    r"(?:def|defp|defmodule|class|function|func|fn|interface|struct|enum|trait|type|module) \w"
)
_RULE = re.compile(
    r"\b(?:never|always|must|mustn.t|only|do not|don.t|can.?not|can.t|should ?n.?o?t|avoid|without"
    r"|no (?:more|later|earlier|less)|at (?:most|least)|make sure|ensure|remember|prefer\w*|rather"
    r"|allerg\w+|requir\w+|important|deadline|budget|limit|under no|from now on|keep|stick to"
    r"|i am an?|i.m an?|my \w+ is)\b|^no\b",
    re.IGNORECASE,
)
_WORDY = re.compile(r"[^\W\d_]+[,.!?;:]? (?=[^\W\d_])|[^\x00-\u2fff]")


class SplitText(NamedTuple):
    """A text's passages, its terms, and whether it consists only of structured data."""

    passages: tuple[Passage, ...]
    terms: tuple[str, ...]
    names: tuple[str, ...]  # the paths and names outside records, which mean something alone
    is_json: bool

    @classmethod
    def of(cls, found: Iterable[Passage], is_json: bool = False) -> SplitText:
        passages = tuple(dict.fromkeys(found))
        terms = dict.fromkeys(chain.from_iterable([passage.terms for passage in passages]))
        loose = [passage.terms for passage in passages if passage.kind not in DATA_KINDS]
        mentioned = terms if len(loose) == len(passages) else dict.fromkeys(chain(*loose))
        names = [term for term in mentioned if TERM_WEIGHTS[term] in STANDALONE_WEIGHTS]
        return cls(passages, tuple(terms), tuple(names), is_json)


class _SplitTextCache(dict[tuple[str, str], SplitText]):
    held = 0

    def __missing__(self, key: tuple[str, str]) -> SplitText:
        self.held += len(key[0])
        if self.held > REMEMBERED:
            self.clear()
            self.held = len(key[0])
        reading = self[key] = _read(*key)
        return reading


_readings = _SplitTextCache()


def split_passages(text: str, voice: str) -> SplitText:
    """The passages of what a `user` or the `assistant` said, or of a `call` or an `output`."""
    return _readings[text, voice]


def is_speech(text: str, *, after_command: bool) -> bool:
    """Whether a person typed it, and not a harness that returns a program's output."""
    sample = text[:1500].lstrip()
    if sample.startswith(("<", "{", "[{")) or sample[:12].lower() == "observation:":
        return not after_command
    return not after_command or sum(map(len, _WORDY.findall(sample))) > 0.55 * len(sample)


def parse_structured_data(text: str) -> Any:
    """The list or object that a text holds, as JSON or as Python prints it, or None."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return None
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        if "{'" not in text[:4]:
            return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None


def _read(text: str, voice: str) -> SplitText:
    value = parse_structured_data(text)
    found = split_records(value, _lines) if value else _mixed(text, voice)
    return SplitText.of(found, value is not None)


def _mixed(text: str, voice: str) -> Iterator[Passage]:
    """Text with JSON inside it, such as an observation in a user message."""
    done = at = failures = 0
    while failures < FALSE_STARTS and (found := _JSON.search(text, at)):
        try:
            value, end = parse_json_at(text, found.start())
        except ValueError, RecursionError:
            at, failures = found.start() + 1, failures + 1
            continue
        at = end
        alone = text[found.start() - 1 : found.start()] in "\n" and text[end : end + 1] in "\n"
        if alone or end - found.start() > MAX_PASSAGE_CHARACTERS // 2:
            yield from _lines(text[done : found.start()], voice)
            yield from split_records(value, _lines)
            done = end
    yield from _lines(text[done:], voice)


def _lines(text: str, voice: str = "output") -> list[Passage]:
    lines = text.splitlines()
    passages: list[Passage] = []
    at = 0
    while at < len(lines):
        line = lines[at]
        if line[:1] not in "0123456789" and (rows := _table_rows(lines, at)):
            passages += [
                Passage("row", row, extract_weighted_terms(row), line.strip()) for row in rows
            ]
            at += len(rows) + 1
        elif voice != "user" and ": " in line and (pairs := _pairs(lines, at)):
            record = "; ".join(pair.strip(" \t-*•").replace("**", "") for pair in pairs)
            kind = "sentence" if voice == "assistant" else "record"
            passages.append(Passage(kind, record, extract_weighted_terms(record)))
            at += len(pairs)
        else:
            passages += _line(line.rstrip(), voice)
            at += 1
    return passages


def _table_rows(lines: list[str], at: int) -> list[str]:
    """The rows under the line at `at`, if that names the columns of a CSV or Markdown table."""
    head = lines[at]
    for mark in "|\t,":
        columns = head.count(mark)
        if columns > 1 and len(head) < MAX_PASSAGE_CHARACTERS and _names_columns(head, mark):
            end = at + 1
            while end < len(lines) and columns <= lines[end].count(mark) <= columns + 2:
                end += 1
            return lines[at + 1 : end] if end - at > 2 else []
    return []


def _names_columns(head: str, mark: str) -> bool:
    names = [name.strip(' "*') for name in head.strip(" " + mark).split(mark)]
    return ", " not in head and all(name[:1].isalpha() and len(name) < 40 for name in names)


def _pairs(lines: list[str], at: int) -> list[str]:
    """The `name: value` lines from `at` that describe one thing."""
    pairs: dict[str, str] = {}
    for line in lines[at : at + 10]:
        pair = _PAIR.fullmatch(line)
        if not pair or pair[1] in pairs:
            break
        pairs[pair[1]] = line
    return list(pairs.values()) if len(pairs) > 1 else []


def _line(line: str, voice: str) -> list[Passage]:
    spoken = voice in ("user", "assistant")
    if not spoken and len(line) <= MAX_PASSAGE_CHARACTERS:
        return [Passage(_kind_of_line(line), line, extract_weighted_terms(line))] if line else []
    pieces = [piece for sentence in _SENTENCE_END.split(line) for piece in _wrapped(sentence)]
    return [
        Passage(_kind_of_sentence(piece, voice), piece, extract_weighted_terms(piece))
        for piece in pieces
    ]


def _wrapped(sentence: str) -> list[str]:
    if len(sentence) <= MAX_PASSAGE_CHARACTERS:
        return [sentence] if sentence else []
    stride = 20 * MAX_PASSAGE_CHARACTERS  # textwrap is quadratic in an unbroken run
    parts = (sentence[start : start + stride] for start in range(0, len(sentence), stride))
    return [
        p
        for part in parts
        for p in textwrap.wrap(part, MAX_PASSAGE_CHARACTERS, break_on_hyphens=False)
    ]


def _kind_of_line(line: str) -> str:
    if _DEFINITION.match(line):
        return "definition"
    return "error" if _ERROR.search(line) else "line"


def _kind_of_sentence(sentence: str, voice: str) -> str:
    if voice == "user":
        return "rule" if _RULE.search(sentence) else "request"
    return "sentence" if voice == "assistant" else "line"

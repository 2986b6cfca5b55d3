"""Extract a user's personal statements from English text, keyed by subject."""

import re
from typing import NamedTuple

from context_lab.core import hash_texts
from context_lab.text.sentences import split_sentences
from context_lab.text.terms import extract_stems

MAX_CHARACTERS = 400
_PRONOUN = r"\b(?:i|we)(?:'m|'re|'ve|'d| am| are| have| would)?"
_ADVERBS = (
    r"(?: (?:really|also|just|now|still|currently|recently|actually|usually|always|severely))*"
)
_NEGATION = r"(?: (?:do not|don't|no longer|not|never|used to))?"
_SUBJECT = _PRONOUN + _ADVERBS + _NEGATION + _ADVERBS
_CLAUSE_BOUNDARY = re.compile(r"(?:[,;]|,? and|,? but) (?=(?:I|[Mm]y)\b)")
_TRANSIENT_NOUN = re.compile(
    r"\b(?:question|problem|issue|trouble|idea|sure|sorry|request|point|guess|bit|little)s?\b", re.I
)

# Each topic has one value, so a newer statement replaces the older.
_SINGLE_VALUED_TOPICS = {
    "name": r"\bmy name(?: is|'s)|\bcall me (?-i:[A-Z])|\bi go by|\bi(?:'m| am) (?-i:[A-Z][a-z]+)$",
    "home, where they live": _SUBJECT + r" (?:live|living|moved|relocated|based) (?:in|to|at)\b",
    "employer, where they work": _SUBJECT + r" (?:work|working|(?:started )?a new job) (?:at|for)",
    "job": _SUBJECT + r" (?:work|working) as\b",
    "age": r"\bi(?:'m| am| just turned) \d+(?: years? old|$)",
    "car": _SUBJECT + r" drive an?\b",
    "diet, food and meals": _SUBJECT + r"(?: an?)? (?:vegan|vegetarian|pescatarian)\b",
}
# Each topic has many values: a statement replaces only one with the same subject.
_MULTI_VALUED_TOPICS = {
    "allergy, food and meals": _SUBJECT + r" (?:allergic|intolerant) to (.+)",
    "preference": _SUBJECT + r" (?:like|love|enjoy|prefer|hate|dislike|avoid|eat|drink) (.+)",
    "ownership": _SUBJECT + r" (?:own|bought|adopted|sold|use"
    r"|(?:have|got)(?= (?:an?|two|three|\d+) )) (.+)",
    "identity": r"\bi(?:'m| am)" + _ADVERBS + _NEGATION + r" (?:an?|from) (.+)"
    r"|\bi (?:speak|study|teach) (.+)",
}
_POSSESSIVE = re.compile(
    r"\b(?:my|our) ((?:[\w'-]+ ){1,4}?)(?:is|are)\b( now)?( called| named)?", re.I
)
_ATTRIBUTE = re.compile(
    r"favou?rite|preferred|\b(?:name|number|address|email|birthday|size|id|code|zone|budget) $",
    re.I,
)
_HYPOTHETICAL = re.compile(r"\b(?:i|we)(?:'d| would) (?:like|love)\b|\bif (?:i|we)\b", re.I)


class PersonalStatement(NamedTuple):
    """A fact about the user. A newer statement supersedes one with the same `key`."""

    key: str
    topic: str
    text: str
    is_single_valued: bool = False  # the topic has one value at a time, such as a name


def extract_statements(text: str) -> list[PersonalStatement]:
    """Return the clauses of `text` that state the user's identity, ownership or preference."""
    clauses = [
        clause
        for sentence in split_sentences(text)
        if len(sentence) <= MAX_CHARACTERS
        for clause in _CLAUSE_BOUNDARY.split(sentence)
        if not clause.endswith("?")
    ]
    return [statement for clause in clauses if (statement := classify_clause(clause))]


def classify_clause(clause: str) -> PersonalStatement | None:
    normalized = clause.replace("’", "'").rstrip(".! ")
    if _HYPOTHETICAL.search(normalized):
        return None
    for topic, pattern in _SINGLE_VALUED_TOPICS.items():
        if re.search(pattern, normalized, re.I):
            return PersonalStatement(topic, topic, clause, is_single_valued=True)
    if (possessive := _POSSESSIVE.search(normalized)) and not _TRANSIENT_NOUN.search(possessive[1]):
        is_single_valued = bool(_ATTRIBUTE.search(possessive[1]))
        return PersonalStatement(
            hash_subject(possessive[1] if is_single_valued else normalized),
            possessive[1].strip(),
            clause,
            is_single_valued,
        )
    for topic, pattern in _MULTI_VALUED_TOPICS.items():
        match = re.search(pattern, normalized, re.I)
        subject = match[match.lastindex or 0] if match else ""
        if extract_stems(subject) and not _TRANSIENT_NOUN.search(subject):
            return PersonalStatement(f"{topic}: {hash_subject(subject)}", topic, clause)
    return None


def hash_subject(text: str) -> str:
    """Return a key from the word stems of `text`. It is hashed because keys are not redacted."""
    subject = set(extract_stems(text.replace("favourite", "favorite"))) - {"anymor", "longer"}
    return hash_texts(*sorted(subject))

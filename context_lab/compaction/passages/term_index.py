"""Term statistics of a conversation, which predict the terms that it will need.

The formulas follow a regression of which terms agents used next, on coding and support runs: the
odds fall as one over a term's age, and rise with the square root of its use count.
"""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from itertools import chain
from math import pow, sqrt

from context_lab.compaction.passages.sources import PassageSource, build_sources
from context_lab.core import Message
from context_lab.text.identifiers import IDENTIFIER, NAME, TERM_WEIGHTS, extract_weighted_terms

HALF_LIFE, RECORD_HALF_LIFE = 4, 12  # replies; a record is looked up once and used much later
RECENT = 16  # sources that say what the conversation is about now
COMMON = 0.03  # a term in this share of all passages tells none from another
LASTING = 0.15  # of an identifier's need never fades: it cannot be asked for or guessed again
ASKED = 5.0  # how much more the user's words say of that than the model's


class TermIndex:
    """Immutable counts of each term, and the sources that a summary may draw on."""

    def __init__(self) -> None:
        self.length = self.clock = self._size = 0
        self.sources: list[PassageSource] = []
        self._said: Counter[str] = Counter()  # blocks of the user or the model that have it
        self._passages: Counter[str] = Counter()
        self._said_at: dict[str, int] = {}
        self._met_at: dict[str, int] = {}

    @classmethod
    def from_source(cls, output: PassageSource, question: str) -> TermIndex:
        """The ledger of one output, its call, and what the user last asked."""
        ledger = cls()
        ledger._take(
            output._replace(voice="user", passages=(), terms=extract_weighted_terms(question))
        )
        ledger._take(output)
        return ledger

    def extended(self, history: Sequence[Message]) -> TermIndex:
        """The ledger of a history that continues this one's. Only what is new is read."""
        ledger = TermIndex()
        vars(ledger).update({name: copy(value) for name, value in vars(self).items()})
        for source in build_sources(history, self.length, self.clock):
            ledger._take(source)
        ledger.length = len(history)
        return ledger

    def narrowed(self, sources: list[PassageSource]) -> TermIndex:
        """The same with other shortlists."""
        ledger = copy(self)
        ledger.sources = sources
        return ledger

    def _take(self, source: PassageSource) -> None:
        self.sources.append(source)
        self.clock = source.clock
        self._size += len(source.passages)
        met = dict.fromkeys(source.terms + source.label_terms, source.clock)
        self._met_at.update(met)
        self._passages.update(chain.from_iterable([passage.terms for passage in source.passages]))
        if source.voice != "output":
            self._said.update(met.keys())
            self._said_at.update(met)

    def need(self, term: str) -> float:
        """How likely the term is to be used again: more if it was met often, lately, or in use."""
        age = self.clock - self._met_at.get(term, 0)
        need: float = 1 / (1 + age / HALF_LIFE) + LASTING * (
            (weight := TERM_WEIGHTS[term]) == IDENTIFIER
        )
        need *= weight * pow(self._passages.get(term, 1), 0.3)
        return need * 2.3 * sqrt(self._said[term]) if term in self._said else need

    def need_in_record(self, term: str) -> float:
        need = TERM_WEIGHTS[term] / (
            1 + (self.clock - self._met_at.get(term, 0)) / RECORD_HALF_LIFE
        )
        return need * 1.5 * sqrt(self._said[term]) if term in self._said else need

    def heat(self, source: PassageSource) -> float:
        """From 1 to 3: how lately what its call was about, such as a file or an order, came up."""
        heat = 0.0
        for term in source.label_terms:
            if TERM_WEIGHTS[term] >= NAME and term in self._said_at:
                age = self.clock - self._said_at[term]
                heat = max(heat, 1 / sqrt(self._said[term]) / (1 + age / HALF_LIFE))
        return 1 + 2 * heat

    def focus(self) -> dict[str, float]:
        """What the conversation is about now: the terms said lately, the rarer the weightier."""
        focus: dict[str, float] = {}
        common = 6 + COMMON * self._size
        for source in self.sources[-RECENT:]:
            if source.voice == "output":
                continue
            terms, age = source.terms + source.label_terms, self.clock - source.clock
            weight = (ASKED if source.voice == "user" else 1) / (1 + age) ** 1.5
            weight /= max(1, len(terms) / 10)  # a long text is about no one thing
            for term in terms:
                if (elsewhere := self._passages.get(term, 0) - 1) < common:
                    rarity = TERM_WEIGHTS[term] ** 0.25 / sqrt(max(1, elsewhere))
                    focus[term] = max(focus.get(term, 0.0), weight * rarity)
        return focus

"""Select the passages with the highest expected value per token."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import accumulate
from typing import NamedTuple

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.passages.passage import DATA_KINDS, Passage
from context_lab.compaction.passages.rendering import SPOKEN, TIGHT, shorten_header, shorten_label
from context_lab.compaction.passages.sources import PassageSource
from context_lab.compaction.passages.term_index import TermIndex
from context_lab.compaction.summarizer.candidates import (
    FRAGMENT,
    LISTING,
    NAME_ALONE,
    CandidateScorer,
    PassageCandidate,
)
from context_lab.providers.tokens.tokenizer import TextCounter

NEARLY = 0.8  # an offer this close to the best is taken without sorting again
AGAIN = 0.12  # what a value is still worth in another record, once it is in one
SHARED = 0.4  # of a label's cost, borne by the first of several passages under it
TOPICAL = 0.6  # of the room: the most that passages take for their topic alone, as topics change
SAMPLE = 60  # passages of a sort that are counted exactly
SHORTLIST = 6_000  # tokens of runners-up that are kept, beside one and a half times the room
MISSES = 40  # offers too large for what is left, after which the room counts as full


class SelectedPassage(NamedTuple):
    """A selected candidate. `tokens` includes any label or header that it is first to need."""

    source: int
    place: int
    passage: Passage
    tokens: int


class _TermNeedCache(dict[str, float]):
    def __init__(self, need: Callable[[str], float]) -> None:
        self._need = need

    def __missing__(self, term: str) -> float:
        need = self[term] = self._need(term)
        return need


class TermCoverage:
    """What the window lacks. A term counts once, so each next passage must bring something new.

    A value in a sentence does not say what it belongs to, so only a record meets the need for one.
    """

    def __init__(self, ledger: TermIndex, kept: Iterable[PassageSource], room: int) -> None:
        self._lacking, self._unexplained = (
            _TermNeedCache(ledger.need),
            _TermNeedCache(ledger.need_in_record),
        )
        self._taken: set[str] = set()
        self._for_topic = TOPICAL * room
        for source in kept:
            self.has(source.terms + source.label_terms)
            if source.is_json:
                self._taken.update([passage.text for passage in source.passages])
                self._explain(source.terms)

    def worth(self, offer: PassageCandidate) -> float:
        passage = offer.passage
        if passage.text in self._taken:
            return 0.0
        needs = self._unexplained if passage.kind in DATA_KINDS else self._lacking
        base = offer.base + offer.bearing if self._for_topic > 0 else offer.base
        return offer.scale * sum(map(needs.__getitem__, passage.terms)) + base

    def has(self, terms: Iterable[str]) -> None:
        self._lacking.update(dict.fromkeys(terms, 0.0))

    def take(self, offer: PassageCandidate, tokens: int, worth: float) -> None:
        if 2 * offer.bearing > worth:
            self._for_topic -= tokens
        terms = offer.passage.terms
        if offer.place == NAME_ALONE:  # a line that uses the name would still add a little
            for term in terms:
                self._lacking[term] *= 1 - LISTING
            self._taken.update(terms)
            return
        self._taken.add(offer.passage.text)
        self.has(terms)
        if offer.passage.kind in DATA_KINDS:
            self._explain(terms)

    def _explain(self, terms: Iterable[str]) -> None:
        for term in terms:
            self._unexplained[term] *= AGAIN


class PassageCosts:
    """Token costs. A source's label and a table's header are charged to their first passage."""

    def __init__(
        self,
        sources: Sequence[PassageSource],
        unlabelled: Collection[int],
        homes: Mapping[str, list[int]],
        count: TextCounter,
        *,
        tight: bool,
    ) -> None:
        self._sources, self._unlabelled, self._homes = sources, unlabelled, homes
        self._count, self._tight = count, tight
        self._open = {(index, "") for index in unlabelled}
        self._named: set[str] = set()
        self._samples: dict[tuple[str, str], tuple[int, int, int]] = {}

    def of(self, offer: PassageCandidate) -> tuple[int, int, int, float]:
        """The source to put it under, its tokens, those that it opens, and its share of those."""
        index, place, (kind, text, _, head, _) = offer[:3]
        if place == NAME_ALONE:
            begun = (at for at in reversed(self._homes[text]) if (at, head) in self._open)
            index = next(begun, index)
        source = self._sources[index]
        tokens = self._tokens(text, (kind, head))
        tokens += place != NAME_ALONE and source.voice not in SPOKEN
        entry = 0
        if (index, "") not in self._open:
            known = _tool(source.label) in self._named
            entry += self._count(shorten_label(source.label) if known else source.label) + 1
        if head and (index, head) not in self._open:
            entry += self._count(shorten_header(head) if head in self._named else head) + 1
        share = entry * (SHARED if len(source.passages) > 1 else 1)
        return index, max(1, tokens), entry, share + FRAGMENT * (kind not in (*DATA_KINDS, "names"))

    def _tokens(self, text: str, sort: tuple[str, str]) -> int:
        """In a large room, a sample of each sort of passage gives the rate for the rest."""
        sampled, tokens, length = self._samples.get(sort, (0, 0, 0))
        if sampled >= SAMPLE and not self._tight:
            return round(len(text) * tokens / length)
        exact = self._count(" " + " ".join(text.split()))
        self._samples[sort] = sampled + 1, tokens + exact, length + len(text)
        return exact

    def pay(self, index: int, head: str) -> PassageSource:
        self._open.update(((index, ""), (index, head)))
        if self._tight and index not in self._unlabelled:
            self._named.update((_tool(self._sources[index].label), head))
        return self._sources[index]


def _tool(label: str) -> str:
    return label.partition("(")[0]


def select_passages(
    context: CompactionContext,
    ledger: TermIndex,
    sources: Sequence[PassageSource],
    room: int,
    *,
    kept: Iterable[PassageSource],
    in_place: Collection[int],
) -> tuple[list[SelectedPassage], list[PassageCandidate]]:
    """The picks, best first, and the offers worth weighing again at the next compaction.

    `kept` are in the window whole. The sources at the indexes `in_place` need no label.
    """
    appraiser = CandidateScorer(sources, ledger, context.tool_parameter_names)
    offers, cover = appraiser.offers(), TermCoverage(ledger, kept, room)
    ranked = sorted([(-cover.worth(offer) / offer.tokens, n) for n, offer in enumerate(offers)])
    spent = list(accumulate([offers[n].tokens for _, n in ranked]))
    best = [n for _, n in ranked[: bisect(spent, SHORTLIST + 1.5 * room)]]
    prices = PassageCosts(
        sources, in_place, appraiser.homes, context.count_tokens, tight=room < TIGHT
    )
    picks = _greedily(offers, ranked, cover, prices, room)
    return list(picks.values()), [offers[n] for n in (*best, *picks)]


def _greedily(
    offers: list[PassageCandidate],
    heap: list[tuple[float, int]],
    cover: TermCoverage,
    prices: PassageCosts,
    room: int,
) -> dict[int, SelectedPassage]:
    """Worth only falls as others are taken, so an offer is valued again only when it comes up."""
    waiting: dict[int, list[tuple[float, int]]] = defaultdict(list)  # for their source's label
    picks: dict[int, SelectedPassage] = {}
    misses = 0
    while heap and room > 1 and misses < MISSES:
        offer = offers[n := heappop(heap)[1]]
        if n in picks or (worth := cover.worth(offer)) <= 0:
            continue
        rival = -heap[0][0] * NEARLY if heap else 0.0
        if worth < rival * offer.tokens:
            heappush(heap, (-worth / offer.tokens, n))
            continue
        index, tokens, entry, share = prices.of(offer)
        if worth < rival * (tokens + share):
            heappush(heap, (-worth / (tokens + share), n))
            waiting[index] += [(-worth / tokens, n)] * bool(entry)
        elif tokens + entry > room:
            misses += 1
        else:
            room -= tokens + entry
            picks[n] = SelectedPassage(index, offer.place, offer.passage, tokens + entry)
            cover.take(offer, tokens + entry, worth)
            if entry:
                cover.has(prices.pay(index, offer.passage.head).label_terms)
                for cheaper in waiting.pop(index, ()):
                    heappush(heap, cheaper)
    return picks

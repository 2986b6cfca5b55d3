"""Score each passage and each name as a candidate for the summary."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from context_lab.compaction.passages.passage import DATA_KINDS, Passage
from context_lab.compaction.passages.rendering import NAMES
from context_lab.compaction.passages.sources import PassageShortlist, PassageSource
from context_lab.compaction.passages.term_index import TermIndex
from context_lab.text.identifiers import extract_weighted_terms

# By kind: how much its new terms count, and what it is worth with none.
WORTH = {
    "rule": (1.0, 0.6),
    "request": (1.0, 0.02),
    "row": (1.0, 0.3),
    "record": (0.4, 0.3),
    "error": (1.3, 3.0),
    "definition": (1.3, 0.02),
    "sentence": (0.6, 0.01),
    "line": (1.0, 0.005),
    "names": (0.0, 0.0),  # a list in an earlier summary: its names are offered one by one
}
LISTING = 0.92  # the share of a name's need that is met by listing it under its source
OUTCOME = 0.1  # an output's first line, which with its label says what was done
UNREAD_END = 20.0  # the first and the last line of what the model has yet to read
UNREAD, STALE = 2.0, 0.6  # factors: not read yet; and the same call was made again later
HALF_LIFE = 20  # replies
RULE = 5.0  # a constraint bears on everything
BEARING, BEARING_IF_USERS = 0.6, 6.0
# A passage that fell off the shortlist is back when the conversation turns to its terms or source.
IN_FOCUS, HOT = 0.15, 1.4

FRAGMENT = 4  # tokens added to a line's price in ranking, or the shortest scraps would win
NAME_ALONE = -1
EMPTY_SHORTLIST = PassageShortlist()
_ZEROS = repeat(0.0)


class PassageCandidate(NamedTuple):
    """A passage is worth `base`, and `scale` times the need for those of its terms that are new.

    `bearing` is added for what it has to do with the present topic. `source` is its source's index
    and `place` its own there, or NAME_ALONE. `tokens` is a guess.
    """

    source: int
    place: int
    passage: Passage
    tokens: float
    scale: float
    base: float
    bearing: float = 0.0


class CandidateScorer:
    """Scores candidates, favouring records whose field names are among the tools' `parameters`."""

    def __init__(
        self, sources: Sequence[PassageSource], ledger: TermIndex, parameters: frozenset[str]
    ):
        self._sources, self._clock, self._parameters = sources, ledger.clock, parameters
        self._focus = ledger.focus()
        self._rare = get_focus_terms(self._focus)
        self._heats = list(map(ledger.heat, sources))
        self._latest = {source.label: index for index, source in enumerate(sources)}
        self._fits: dict[tuple[str, ...], float] = {}
        self.homes: dict[str, list[int]] = defaultdict(list)  # the sources that have each name
        for index, source in enumerate(sources):
            short = None if self._heats[index] > HOT else source.shortlist
            for name in short.names if short else source.names:
                self.homes[name].append(index)

    def offers(self) -> list[PassageCandidate]:
        offers = [self._name(name, homes) for name, homes in self.homes.items()]
        for index, source in enumerate(self._sources):
            if places := self._places(source):
                offers += self._passages(index, source, places)
        return offers

    def _name(self, name: str, homes: list[int]) -> PassageCandidate:
        heat = max(map(self._heats.__getitem__, homes[-3:]))
        return PassageCandidate(
            homes[-1], NAME_ALONE, _listed(name), len(name) / 4 + 1, LISTING * heat, 0.0
        )

    def _places(self, source: PassageSource) -> Sequence[int]:
        if source.shortlist is None:
            return range(len(source.passages))
        if self._rare.isdisjoint(source.terms):
            return source.shortlist.places
        back = (
            at for at, one in enumerate(source.passages) if not self._rare.isdisjoint(one.terms)
        )
        return sorted({*source.shortlist.places, *back})

    def _passages(
        self, index: int, source: PassageSource, places: Sequence[int]
    ) -> Iterator[PassageCandidate]:
        age, bearing, is_output = (
            self._clock - source.clock,
            self._focus.get,
            source.voice == "output",
        )
        boost = UNREAD if age == 0 else 1.0
        if is_output and source.label_terms and self._latest[source.label] > index:
            boost *= STALE
        about = 0.3 * sum(map(bearing, source.label_terms, _ZEROS, strict=False))
        fresh, heat = boost * (1 + about) / (1 + age / HALF_LIFE), boost * self._heats[index]
        relevance = BEARING_IF_USERS if source.voice == "user" else BEARING
        relevance *= not self._focus.keys().isdisjoint(source.terms)
        ends = (0, len(source.passages) - 1) if is_output else ()
        errors = 0
        for place in places:
            kind, text, terms, _, fields = passage = source.passages[place]
            scale, base = WORTH[kind]
            if kind in DATA_KINDS:
                fit = self._fits.get(fields) or self._fit(fields)
                scale, base, tokens = scale * boost * fit, base * fresh * fit, len(text) / 2.8
            else:
                scale, tokens = scale * heat, len(text.strip()) / 4.5 + FRAGMENT
                base *= (1 if kind == "rule" else fresh) if terms else 0.01
            if kind == "error":  # the first says the most
                base /= (errors := errors + 1) ** 2
            if place in ends:
                base += _for_an_end(place == 0, kind in DATA_KINDS, age == 0) * fresh
            bears = relevance and relevance * sum(map(bearing, terms, _ZEROS, strict=False))
            bears += RULE * (kind == "rule")
            yield PassageCandidate(index, place, passage, tokens + 1, scale, base, bears)

    def _fit(self, fields: tuple[str, ...]) -> float:
        share = len(self._parameters.intersection(fields)) / max(1, len(fields))
        return self._fits.setdefault(fields, 0.85 + share)


@lru_cache(maxsize=50_000)
def _listed(name: str) -> Passage:
    return Passage("names", name, extract_weighted_terms(name), NAMES)


def get_focus_terms(focus: dict[str, float]) -> set[str]:
    return {term for term, weight in focus.items() if weight >= IN_FOCUS}


def _for_an_end(first: bool, is_record: bool, unread: bool) -> float:
    if is_record:
        return UNREAD_END / 10 * (first and unread)
    return UNREAD_END if unread else OUTCOME * first


def attach_shortlists(
    sources: Sequence[PassageSource], best: Iterable[PassageCandidate]
) -> Iterator[PassageSource]:
    """The sources with only their `best` offers in the running, which bounds the next choice."""
    lists: dict[int, tuple[set[int], dict[str, None]]] = defaultdict(lambda: (set(), {}))
    for offer in best:
        if offer.place == NAME_ALONE:
            lists[offer.source][1][offer.passage.text] = None
        else:
            lists[offer.source][0].add(offer.place)
    for index, source in enumerate(sources):
        both = lists.get(index)
        short = (
            PassageShortlist(tuple(sorted(both[0])), tuple(both[1])) if both else EMPTY_SHORTLIST
        )
        yield source if short == source.shortlist else source._replace(shortlist=short)

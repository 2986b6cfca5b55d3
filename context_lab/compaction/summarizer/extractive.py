"""Fit an extractive summary into the available tokens, for rounds and for single outputs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import count
from operator import itemgetter

from context_lab.compaction.context import BlockRef, CompactionContext, ItemEdit
from context_lab.compaction.passages.rendering import (
    OPENING,
    SEQUEL,
    TIGHT,
    BlockExcerpt,
    format_shortened_output,
    format_summary,
    wrap_in_memory_tags,
)
from context_lab.compaction.passages.sources import PassageSource, build_source
from context_lab.compaction.passages.splitting import split_passages
from context_lab.compaction.passages.term_index import TermIndex
from context_lab.compaction.rounds import Protection, Round, split_at_gaps, sum_tokens
from context_lab.compaction.summarizer.candidates import (
    EMPTY_SHORTLIST,
    NAME_ALONE,
    attach_shortlists,
    get_focus_terms,
)
from context_lab.compaction.summarizer.selection import SelectedPassage, select_passages

STUB_TOKENS = 20  # the size of an empty shortened output: its framing and marker


def summarize_extractively(
    context: CompactionContext,
    rounds: list[Round],
    removed: Collection[int],
    shrinkable: Sequence[BlockRef],
    goal_tokens: int,
    model_notes: str = "",
    note: str = "",
) -> list[Round]:
    """Summarize the `removed` rounds and shorten the `shrinkable` outputs to `goal_tokens`.

    Both draw on one allowance, so each token goes where it retains the most. `model_notes` follows
    the last extract.
    """
    parts = split_at_gaps(rounds, removed)
    spans = [part for part in parts if isinstance(part, range)]
    staying = [part for part in parts if isinstance(part, Round)]
    spots = {s.key: s for s in shrinkable if s.tokens > 1.5 * STUB_TOKENS and s.is_original}
    room = (
        goal_tokens
        - sum_tokens(staying)
        + sum(spot.tokens - STUB_TOKENS for spot in spots.values())
    )
    room -= context.count_tokens(model_notes) + sum(
        context.count_tokens(wrap_in_memory_tags("", o)) + 4
        for o in (OPENING, SEQUEL)[: len(spans)]
    )
    offered, picks = _chosen(context, staying, spots.keys(), room)

    def write(picks: Iterable[SelectedPassage]) -> list[Round]:
        excerpts = _excerpts(offered, picks)
        quoted = [one for one in excerpts if one.key not in spots]
        result: list[Round] = []
        for part in parts:
            if isinstance(part, Round):
                result.append(part)
                continue
            own = format_summary([one for one in quoted if one.key[0] in part], tight=room < TIGHT)
            if body := "\n".join(filter(None, (own, model_notes if part is spans[-1] else ""))):
                opening = (
                    SEQUEL
                    if any(one.protection is Protection.SUMMARY for one in result)
                    else OPENING
                )
                result.append(
                    context.create_placeholder(
                        wrap_in_memory_tags(body, opening), part, "summarised", note
                    )
                )
        return context.apply_edits(result, _in_place(context, spots.values(), excerpts))

    return _within(picks, room, write, sum_tokens, goal_tokens)


def summarize_output(context: CompactionContext, ref: BlockRef, max_tokens: int) -> str:
    """Return one output within `max_tokens`, or an empty string if it has no structure."""
    origin, position = ref.key
    source = build_source(context.history, origin, position, 0)
    input_index = context.history[:origin].input_index
    user_input = "" if input_index is None else context.history[input_index].text
    ledger = TermIndex.from_source(source, user_input)
    picks, _ = select_passages(context, ledger, [source], max_tokens, kept=(), in_place=[0])

    def write(picks: list[SelectedPassage]) -> str:
        excerpts = _excerpts([source], picks) if len(picks) > 2 else []
        return "".join(
            format_shortened_output(e, ref.block.tokens, as_json=source.is_json) for e in excerpts
        )

    return _within(picks, max_tokens - STUB_TOKENS // 2, write, context.count_tokens, max_tokens)


def _chosen(
    context: CompactionContext,
    staying: Iterable[Round],
    loose: Collection[tuple[int, int]],
    room: int,
) -> tuple[list[PassageSource], list[SelectedPassage]]:
    """The sources that will not be in the window whole, and the best of them."""
    present = {entry.origin for one in staying for entry in one.items}
    ledger = (context.summary_cache.term_index or TermIndex()).extended(context.history)
    kept: list[PassageSource] = []
    offered: list[PassageSource] = []
    dormant: list[PassageSource] = []
    topic = get_focus_terms(ledger.focus())
    for source in ledger.sources:
        if source.origin in present:
            (offered if source[:2] in loose else kept).append(source)
        elif source.origin < context.scan_start and source.shortlist is EMPTY_SHORTLIST:
            (dormant if topic.isdisjoint(source.terms) else offered).append(source)
        else:
            offered.append(source)
    in_place = {index for index, source in enumerate(offered) if source[:2] in loose}
    spare = min(room // 7, 300)  # for when the text turns out shorter than was reckoned
    picks, best = select_passages(
        context, ledger, offered, room + spare, kept=kept, in_place=in_place
    )
    narrowed = sorted([*dormant, *kept, *attach_shortlists(offered, best)], key=itemgetter(0, 1))
    context.summary_cache = context.summary_cache._replace(term_index=ledger.narrowed(narrowed))
    return offered, picks


def _in_place(
    context: CompactionContext, spots: Iterable[BlockRef], excerpts: list[BlockExcerpt]
) -> Iterator[ItemEdit]:
    by_key = {one.key: one for one in excerpts}
    for spot in spots:
        excerpt, is_json = by_key.get(spot.key), split_passages(spot.block.text, "output").is_json
        text = format_shortened_output(excerpt, spot.block.tokens, as_json=is_json)
        if context.count_tokens(text) + STUB_TOKENS // 2 < spot.tokens:
            yield spot.create_edit(text, "summarised" if excerpt else "hidden", "strategy")


def _within[T](
    picks: list[SelectedPassage],
    room: int,
    write: Callable[[list[SelectedPassage]], T],
    measure: Callable[[T], int],
    goal: int,
) -> T:
    """The fullest text within `goal`. What picks cost is only roughly known until then."""
    best: T | None = None
    for attempt in count():
        taken = list(_taking(picks, room))
        slack = goal - measure(result := write(taken))
        if slack >= 0:
            best = result
            if attempt or len(taken) == len(picks) or slack < 10 + room // 25:
                break
        elif best is not None or not taken:
            break
        room = sum(pick.tokens for pick in taken) + slack - 2 * attempt - room // 200
    return result if best is None else best


def _taking(picks: list[SelectedPassage], room: int) -> Iterator[SelectedPassage]:
    skipped = set()
    for pick in picks:
        if pick.tokens > room:
            skipped.add(pick.source)  # it may have paid for the label
        elif pick.source not in skipped:
            room -= pick.tokens
            yield pick


def _excerpts(
    sources: Sequence[PassageSource], picks: Iterable[SelectedPassage]
) -> list[BlockExcerpt]:
    """Each source's passages in their own order, and the names that no passage holds."""
    picks = sorted(picks, key=itemgetter(0, 1))
    held = set().union(*[pick.passage.terms for pick in picks if pick.place != NAME_ALONE])
    found: dict[int, BlockExcerpt] = {}
    for index, place, passage, _ in picks:
        if place == NAME_ALONE and passage.text in held:
            continue
        if index not in found:
            source = sources[index]
            found[index] = BlockExcerpt(source[:2], source.voice, source.label, [], [])
        if place == NAME_ALONE:
            found[index].names.append(passage.text)
        else:
            found[index].passages.append((place, passage))
    return list(found.values())

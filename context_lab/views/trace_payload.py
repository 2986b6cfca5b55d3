"""Serialize a trace for the front end: per-step metadata, and block texts separately.

The keys are declared in extension/src/model/payload.ts.
"""

import json
from collections import Counter

from context_lab.analysis.attention import AttentionCurve
from context_lab.analysis.cache import CacheStep
from context_lab.analysis.diff import DiffRow
from context_lab.analysis.effective_length import get_effective_length
from context_lab.core import SEGMENTS, Block, Json, Window
from context_lab.views.block_index import BlockIndex
from context_lab.views.page import Inspector
from context_lab.views.theme import get_trace_title, is_cost_estimated
from context_lab.views.trace_analysis import StepChanges, TraceAnalysis


class TracePayload:
    """A serialized trace. `metadata` contains no message text; `texts` maps block ids to it."""

    def __init__(self, inspector: Inspector, analysis: TraceAnalysis) -> None:
        self._analysis, self._block_index = analysis, BlockIndex()
        self._curves: dict[tuple[str, tuple[float, ...]], tuple[int, Json]] = {}
        trace, block_index = inspector.trace, self._block_index
        block_fields = block_index.add_windows(analysis.windows)
        steps = [self._serialize_step(index, fields) for index, fields in enumerate(block_fields)]
        for step, name in zip(steps, inspector.step_names, strict=False):
            step["name"] = name
        side_calls = [self._serialize_side_call(window) for window in trace.side_calls]
        carried = [
            [block_index.add_block(item.block), item.steps, item.tokens, item.cost]
            for item in analysis.carried_blocks
        ]
        distinct_blocks = {
            block_id: block_index.blocks[block_id]
            for block_id in block_index.first_id_by_hash.values()
        }
        origin = trace.forked_from and "forked from {}, step {}".format(*trace.forked_from)
        self.texts = {block_id: block.text for block_id, block in distinct_blocks.items()}
        self.metadata: Json = omit_empty_fields(
            name=get_trace_title(trace),
            cost=None if inspector.diffs else trace.cost,
            unbilled=any(map(is_cost_estimated, analysis.windows)),
            origin=origin,
            heat=inspector.heat and [weight and round(weight, 3) for weight in inspector.heat],
        ) | {
            "id": trace.id,
            "focus": omit_empty_fields(step=inspector.step, tab=inspector.tab),
            "steps": steps,
            "sideCalls": side_calls,
            "carried": carried,
            "blocks": block_index.serialize_blocks(),
            "curves": [curve for _, curve in self._curves.values()],
            "matters": self._get_importance_reasons(distinct_blocks),
        }

    def _serialize_step(self, index: int, block_fields: Json) -> Json:
        analysis = self._analysis
        window = analysis.windows[index]
        cache_step = analysis.cache_steps[index] if analysis.cache_steps else None
        effective = get_effective_length(window.model)
        is_branch = window.step and window.parent not in (None, window.step - 1)
        step = omit_empty_fields(
            **block_fields,
            number=window.step,
            budget=window.budget,
            allowed=analysis.get_segment_limits(window),
            effective=effective.tokens if effective and effective.bound != ">" else None,
            estimated=window.estimated,
            model=window.model,
            agent=window.agent,
            cell=window.labels.cell,
            parent=window.parent if is_branch else None,
            attempts=len(window.attempts) or None,
            error=self._add_error_text(window),
            cost=window.cost and round(window.cost, 6),
            unbilled=is_cost_estimated(window),
            latency=window.call.latency and round(window.call.latency, 2),
            output=window.usage.output,
            cached=window.usage.cached,
            cache=_serialize_cache_step(cache_step) if cache_step else None,
            facts=self._serialize_facts(index),
        )
        if changes := analysis.changes_by_step.get(index):
            step |= self._serialize_changes(changes, window)
        totals = {"tokens": window.tokens, "level": window.level, "status": window.status}
        curve_index = self._add_curve(analysis.get_attention_curve(window), window.tokens)
        return {"runs": [], **step, **totals, "segments": window.segments, "curve": curve_index}

    def _serialize_changes(self, step_changes: StepChanges, window: Window) -> Json:
        changes = [self._serialize_change(row, window.ratio) for row in step_changes.rows]
        tokens_before = Counter(window.segments)
        for row, change in zip(step_changes.rows, changes, strict=True):
            tokens_before[row.block.segment] += change["tokensBefore"] - change["tokensAfter"]
        segments_before = {
            segment: tokens_before[segment] for segment in SEGMENTS if tokens_before[segment] > 0
        }
        return omit_empty_fields(
            changes=changes, before=segments_before, cut=step_changes.is_compaction
        )

    def _serialize_change(self, row: DiffRow, ratio: float) -> Json:
        before, after = row.before, row.after
        return omit_empty_fields(
            action=row.action,
            reason=row.reason,
            note=row.note,
            before=before and self._block_index.add_block(before),
            after=after and self._block_index.add_block(after),
            tokensBefore=round(before.tokens * ratio) if before else 0,
            tokensAfter=round(after.tokens * ratio) if after else 0,
        )

    def _serialize_facts(self, index: int) -> list[Json]:
        block_index = self._block_index
        return [
            omit_empty_fields(
                kind=fact.kind,
                value=block_index.add_text(fact.text),
                block=block_index.first_id_by_hash.get(fact.block or ""),
            )
            for fact in self._analysis.facts_by_step.get(index, ())
        ]

    def _add_error_text(self, window: Window) -> int | None:
        if window.call.outcome != "error" or not window.call.response:
            return None
        return self._block_index.add_text(
            json.dumps(window.call.response, indent=1, ensure_ascii=False)
        )

    def _add_curve(self, curve: AttentionCurve, tokens: int) -> int:
        """Return the index of `curve` evaluated at `tokens`, adding it if it is new."""
        risks = tuple(round(risk, 3) for risk in curve.at(tokens))
        if (key := (curve.source, risks)) not in self._curves:
            serialized = {"positions": curve.positions, "risks": risks, "source": curve.source}
            threshold = curve.get_trough_threshold(tokens)
            serialized |= omit_empty_fields(
                measured=curve.measured, threshold=threshold and round(threshold, 3)
            )
            self._curves[key] = len(self._curves), serialized
        return self._curves[key][0]

    def _serialize_side_call(self, window: Window) -> Json:
        return omit_empty_fields(
            after=window.parent,
            job=window.labels.side or "summary",
            model=window.model,
            tokens=window.tokens,
            output=window.usage.output,
            cost=window.cost,
            status=window.status,
            reply=[
                self._block_index.add_block(block)
                for message in window.reply
                for block in message.blocks
            ],
        )

    def _get_importance_reasons(self, blocks_by_id: dict[int, Block]) -> dict[int, str]:
        reasons = (
            (block_id, self._analysis.get_importance_reason(block))
            for block_id, block in blocks_by_id.items()
        )
        return {block_id: reason for block_id, reason in reasons if reason}


def _serialize_cache_step(step: CacheStep) -> Json:
    return omit_empty_fields(
        prefix=step.prefix, broke=step.cause and step.detail, loss=step.wasted or None
    )


def omit_empty_fields(**fields: object) -> Json:
    """Return `fields` without None, False and empty values. Zero is retained."""
    return {name: value for name, value in fields.items() if value or type(value) in (int, float)}

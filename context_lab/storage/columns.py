"""Descriptions of the SQL views and their columns, stored as comments in the database."""

from collections.abc import Iterator, Mapping

VIEW_DESCRIPTIONS = {
    "traces": "One row for each conversation or task, oldest first.",
    "steps": "One row for each step of a trace.",
    "calls": "One row for each call: the steps, their failed attempts and the side calls.",
    "segments": "The tokens of each step by segment. They add up to steps.tokens.",
    "blocks": "The blocks of each step in reading order. They add up to steps.tokens.",
    "replies": "The blocks of what the model answered, for steps and side calls.",
    "changes": "What assembly and compaction did anew at each step.",
}
_COLUMN_DESCRIPTIONS = {
    "trace": "The trace's id.",
    "step": "The step's number, from 0. NULL for a side call.",
    "call": "The call's id.",
    "parent": "The step that this one continues; not step - 1 on a branch.",
    "agent": "The agent that made the call.",
    "provider": "Who served the call.",
    "model": "The model that was asked.",
    "time": "When the request was sent, in UTC.",
    "latency": "Seconds until the last byte of the response.",
    "status": "ok, error, incomplete, unanswered, overflow or cut.",
    "level": "normal, warning, critical, emergency, overflow or unknown.",
    "cost": "US dollars. NULL where a price is unknown.",
    "tokens": "Input tokens: as reported, or else as counted.",
    "counted_tokens": "Input tokens by Context Lab's own count.",
    "reported_tokens": "Input tokens that the provider billed, cached ones included.",
    "cached_tokens": "Input tokens read from the provider's cache.",
    "cache_write_tokens": "Input tokens written to the provider's cache.",
    "output_tokens": "Output tokens, reasoning included.",
    "reasoning_tokens": "Output tokens spent on reasoning.",
    "budget": "The most input tokens allowed.",
    "estimated": "Whether tokens is neither billed nor counted by the model's own rules.",
    "attempts": "How many failed tries came before this call.",
    "api": "openai-chat, openai-responses or anthropic.",
    "user": "The end user, from a label or from the request.",
    "thread": "A framework's, an Agent's or a log's id for the conversation.",
    "kernel": "The id of the process that made the call.",
    "cell": "The notebook cell that made the call.",
    "source": "The file that it was imported from.",
    "side": "The job of a side call, such as summary.",
    "name": "The name given with cl.trace, or by the log.",
    "steps": "How many steps it has.",
    "side_calls": "How many of its calls are no steps.",
    "started": "When its first request was sent, in UTC.",
    "ended": "When its last response ended, in UTC.",
    "peak_tokens": "Input tokens of its largest step.",
    "models": "The models that it used.",
    "agents": "The agents that took part.",
    "forked_from": "The trace that it is a fork of.",
    "forked_at": "The step of that trace.",
    "segment": "What the block is for: instructions, tools, history and so on.",
    "position": "The block's place, from 0.",
    "hash": "The same for equal blocks, in any step or trace.",
    "role": "system, user, assistant or tool.",
    "tool": "The tool that it defines, calls or answers.",
    "text": "The block's text; for a tool call, its arguments.",
    "kind": "What the block is: text, call, result, reasoning, image, tool and so on.",
    "action": "What was done: added, clipped, summarised, dropped and so on.",
    "reason": "The setting that did it.",
    "before": "The block's hash before. NULL if it was added.",
    "after": "The block's hash after. NULL if it was dropped.",
    "tokens_before": "Its tokens before.",
    "tokens_after": "Its tokens after.",
    "note": "Anything more that there is to say.",
}
_VIEW_COLUMN_DESCRIPTIONS = {
    ("calls", "kind"): "step, attempt or side.",
    ("traces", "tokens"): "Input tokens over all of its steps.",
    ("segments", "tokens"): "The segment's share of the step's tokens.",
    ("blocks", "tokens"): "The block's share of the step's tokens.",
    ("replies", "tokens"): "The block's tokens by Context Lab's own count.",
}


def build_comment_statements(columns_by_view: Mapping[str, list[str]]) -> Iterator[str]:
    """Yield the `comment on` statements for each view and column of `columns_by_view`."""
    for view, column_names in columns_by_view.items():
        yield f"comment on view {view} is '{VIEW_DESCRIPTIONS[view]}'"
        for name in column_names:
            description = _VIEW_COLUMN_DESCRIPTIONS.get(
                (view, name), _COLUMN_DESCRIPTIONS[name]
            ).replace("'", "''")
            yield f"""comment on column {view}."{name}" is '{description}'"""

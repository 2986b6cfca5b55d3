-- The tables that are derived from the stored calls, and the views that any DuckDB client can read.

create or replace table _links (trace varchar, call varchar, parent varchar, keys bigint[], link varchar using compression zstd);

-- One row for each call. `runs` lists the pieces that are its messages: start, end, start, end...
create or replace table _windows (
    trace varchar, n integer, call varchar, kind varchar, step integer, parent integer,
    agent varchar, provider varchar, model varchar, time double, latency double, status varchar,
    level varchar, cost double, tokens bigint, counted_tokens bigint, reported_tokens bigint,
    cached_tokens bigint, cache_write_tokens bigint, output_tokens bigint, reasoning_tokens bigint,
    budget bigint, estimated boolean, attempts integer, api varchar, side varchar,
    segments bigint[], runs integer[], reply integer[], head integer, head_at integer,
    carrier integer, carrier_at integer, labels varchar using compression zstd);

-- The blocks of each piece: a message, reply or header of a trace. Equal pieces may have different
-- numbers. A long text is in _texts under `key`.
create or replace table _pieces (
    trace varchar, n integer, piece integer, hash varchar, segment varchar, role varchar,
    kind varchar, tool varchar, tokens bigint, key varchar, text varchar using compression zstd);

create or replace view calls as
select trace, step, call, parent, agent, provider, model,
    make_timestamp((time * 1e6)::bigint) as time, latency, status, level, cost, tokens,
    counted_tokens, reported_tokens, cached_tokens, cache_write_tokens, output_tokens,
    reasoning_tokens, budget, estimated, attempts, api, labels ->> 'user' as "user",
    labels ->> 'thread' as thread, labels ->> 'kernel' as kernel, labels ->> 'cell' as cell,
    labels ->> 'source' as source, kind, side
from _windows join (select trace, created from _traces) using (trace)
order by created, n;

create or replace view steps as select * exclude (kind, side) from calls where kind = 'step';

create or replace view traces as
select trace, name, steps, side_calls, started, ended, tokens, peak_tokens, output_tokens, cost,
    models, agents, source, forked_from, forked_at, "user"
from _traces join (
    select trace,
        count(*) filter (kind = 'side') as side_calls,
        make_timestamp((min(time) * 1e6)::bigint) as started,
        make_timestamp((max(time + coalesce(latency, 0)) * 1e6)::bigint) as ended,
        coalesce(sum(tokens) filter (kind = 'step'), 0)::bigint as tokens,
        max(tokens) filter (kind = 'step') as peak_tokens,
        sum(output_tokens)::bigint as output_tokens,
        case when count(cost) = count(*) then sum(cost) end as cost,
        list_sort(list_distinct(list(model))) as models,
        list_sort(list_distinct(list(agent))) as agents,
        min(labels ->> 'source') as source,
        max(labels ->> 'user') as "user"
    from _windows where kind != 'attempt' group by trace
) using (trace)
order by created;

create or replace view segments as
select * from (
    select trace, step,
        unnest(['instructions', 'tools', 'knowledge', 'memory', 'history', 'tool_calls',
            'tool_results', 'reasoning', 'input', 'unseen']) as segment,
        unnest(segments) as tokens
    from _windows where kind = 'step'
) where tokens is not null;

create or replace view blocks as
with sent as (
    select trace, step, segments, head, head_at, carrier, carrier_at, flatten([
        range(runs[i], runs[i + 1]) for i in range(1, len(runs), 2)]) as pieces
    from _windows where kind = 'step'
), ordered as (
    select trace, step, segments, 2 * message_index as sort_key,
        case when message_index = carrier_at then carrier else piece end as piece
    from (select *, unnest(pieces) as piece, unnest(range(len(pieces))) as message_index
        from sent)
    union all
    select trace, step, segments, 2 * head_at - 1, head from sent
), counted as (
    select trace, step, hash, segment, role, kind, tool, key, text, tokens,
        row_number() over (partition by trace, step order by sort_key, n)
            - (segments[10] is null)::integer as position,
        sum(tokens) over (partition by trace, step, segment order by sort_key, n) as cumulative,
        sum(tokens) over (partition by trace, step, segment) as counted_total,
        segments[list_position(['instructions', 'tools', 'knowledge', 'memory', 'history',
            'tool_calls', 'tool_results', 'reasoning', 'input'], segment)] as segment_total
    from ordered join _pieces using (trace, piece)
)
select trace, step, position, hash, segment, role, tool,
    coalesce(cumulative * segment_total // counted_total
        - (cumulative - tokens) * segment_total // counted_total, 0)::bigint as tokens,
    coalesce(counted.text, (select _texts.text from _texts where _texts.key = counted.key)) as text,
    kind
from counted
union all
select trace, step, 0, '$UNSEEN', 'unseen', 'system', null, segments[10], '', 'unseen'
from _windows where kind = 'step' and segments[10] is not null
order by trace, step, position;

create or replace view replies as
with reply_pieces as (
    select trace, step, call, unnest(reply) as piece, unnest(range(len(reply))) as sort_key
    from _windows
)
select trace, step, call,
    row_number() over (partition by trace, step, call order by sort_key, n) - 1 as position,
    hash, kind, tool, tokens, coalesce(_pieces.text, _texts.text) as text
from reply_pieces join _pieces using (trace, piece) left join _texts using (key)
order by trace, step, call, position;

create or replace view changes as
select trace, step, unnest(change) from (
    select trace, step, unnest(from_json(labels -> 'changes', '[{"action": "varchar",
        "reason": "varchar", "segment": "varchar", "role": "varchar", "tool": "varchar",
        "before": "varchar", "after": "varchar", "tokens_before": "bigint",
        "tokens_after": "bigint", "note": "varchar"}]')) as change
    from _windows where kind = 'step'
);

-- One row for each trace, valid while `revision` and `derived_under` match `_traces`. The other
-- columns are parallel lists, with an item for each agent, level, segment and tool of the trace.
create or replace table _totals (
    trace varchar, revision varchar, derived_under varchar, dimension varchar[], name varchar[],
    count bigint[], tokens bigint[], max_tokens bigint[], cached_tokens bigint[],
    output_tokens bigint[], duplicate_tokens bigint[], wasted_tokens bigint[], cost double[]);

"""Read and write what trace matching needs of stored calls: their links and their users."""

import json
from collections.abc import Iterable

from context_lab.matching.links import CallLink, LinkIndex
from context_lab.storage.database import Database


def load_links(db: Database, keys: Iterable[int], limit: int) -> LinkIndex:
    """Return the latest `limit` continued and uncontinued links under each of `keys`."""
    query = f"""
        select key, trace, call, continued, row_id from (
            select *, call in (select parent from _links where parent is not null) as continued
            from (select unnest(keys) as key, trace, call, rowid as row_id from _links)
            where key in ?)
        qualify row_number() over (partition by key, continued order by row_id desc) <= {limit}
        order by row_id"""
    rows = db.execute_for_values(query, keys, "bigint")
    query = "select rowid, link from _links where rowid in ?"
    encoded_links = db.execute_for_values(query, {row[-1] for row in rows}, "bigint")
    fields_by_row_id = {row_id: json.loads(encoded) for row_id, encoded in encoded_links}
    index = LinkIndex()
    for key, trace_id, call_id, is_continued, row_id in rows:
        link = CallLink(trace_id, call_id, *fields_by_row_id[row_id])
        index.add_stored_link(key, link, is_continued=is_continued)
    return index


def save_new_links(db: Database, index: LinkIndex) -> None:
    rows = [
        (link.trace, link.call, continued_call, keys, json.dumps(link[2:]))
        for link, keys, continued_call in index.new_links
    ]
    db.insert_rows("_links", rows)


def read_trace_users(db: Database, trace_ids: Iterable[str]) -> dict[str, str | None]:
    """Return the user of each stored trace in `trace_ids`; None for an anonymous trace."""
    query = "select trace, max(labels ->> 'user') from _windows where trace in ? group by trace"
    return dict(db.execute_for_values(query, trace_ids))

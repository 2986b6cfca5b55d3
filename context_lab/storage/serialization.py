"""Convert a call to and from a record that refers to its large values by their pool indexes.

The journal, the database and exports all hold these records, so their keys never change.
"""

from context_lab.core import Call, Change, Json, Labels, LinkedSequence
from context_lab.providers.apis import APIS
from context_lab.storage.stored_fields import StoredFields
from context_lab.storage.value_pool import PoolDecoder, ValuePool

CALL_FIELDS = StoredFields(
    Call,
    id="id",
    api="api",
    time="time",
    latency="latency",
    outcome="outcome",
    http_status="http_status",
    endpoint="endpoint",
    request="request",
    response="response",
    labels="labels",
)
LABEL_FIELDS = StoredFields(
    Labels,
    trace="trace",
    thread="thread",
    agent="agent",
    user="user",
    side="side",
    forked_from="forked_from",
    kernel="kernel",
    cell="cell",
    source="source",
    partial="partial",
    settings="settings",
    extra="extra",
    before="before",
    changes="changes",
)
CHANGE_FIELDS = StoredFields(
    Change,
    action="action",
    reason="reason",
    segment="segment",
    role="role",
    tool="tool",
    before="before",
    after="after",
    tokens_before="tokens_before",
    tokens_after="tokens_after",
    note="note",
)
_ECHOED_KEYS = ("tools", "instructions")  # a response may repeat these fields of its request
_MAX_INLINE_TEXT_LENGTH = 64
VALUE_INDEX_KEY = ""


def serialize_call(call: Call, pool: ValuePool) -> Json:
    """Return the record of `call`, adding its lists, objects and long texts to `pool`."""
    record = CALL_FIELDS.serialize_all(call, request=call.body)
    all_labels = LABEL_FIELDS.serialize_all(call.labels, before=None)
    labels = record["labels"] = {key: value for key, value in all_labels.items() if value}
    record["request"] = _encode_body(call.body, pool, "request")
    if before := call.labels.before_body:
        record["before"] = _encode_body(before, pool, "before")
    if (response := call.response) is None:
        del record["response"]
    elif echoed := {key: response[key] for key in _ECHOED_KEYS if key in response}:
        record["response"] = {**response, **dict.fromkeys(echoed)}
        record["echoed"] = _encode_body(echoed, pool, "echoed")
    if "changes" in labels:
        labels["changes"] = [CHANGE_FIELDS.serialize(change) for change in labels["changes"]]
    return record


def deserialize_call(record: Json, decoder: PoolDecoder) -> Call:
    """Return the call of `record`. The calls of one `decoder` share their message lists."""
    api = APIS.get(record["api"])
    messages_key = api.messages_key if api else None
    labels = dict(record["labels"])
    if "changes" in labels:
        labels["changes"] = tuple(map(CHANGE_FIELDS.deserialize, labels["changes"]))
    if "forked_from" in labels:
        labels["forked_from"] = tuple(labels["forked_from"])
    if "before" in record:
        labels["before"] = _decode_body(record["before"], decoder, messages_key)
    decoded = {
        "request": _decode_body(record["request"], decoder, messages_key),
        "labels": LABEL_FIELDS.deserialize(labels),
    }
    if "echoed" in record:
        decoded["response"] = record["response"] | _decode_body(record["echoed"], decoder, None)
    return CALL_FIELDS.deserialize(record | decoded)


def _encode_body(body: Json, pool: ValuePool, record_key: str) -> Json:
    encoded = dict(body)
    for key, value in body.items():
        if isinstance(value, list | tuple) or type(value) is LinkedSequence:
            encoded[key] = pool.encode_list(value, (record_key, key))
        elif isinstance(value, dict) or (
            isinstance(value, str) and len(value) > _MAX_INLINE_TEXT_LENGTH
        ):
            encoded[key] = {VALUE_INDEX_KEY: pool.get_index(value)}
    return encoded


def _decode_body(encoded: Json, decoder: PoolDecoder, messages_key: str | None) -> Json:
    body = dict(encoded)
    for key, value in encoded.items():
        if isinstance(value, dict) and VALUE_INDEX_KEY in value:
            body[key] = decoder.values[value[VALUE_INDEX_KEY]]
        elif isinstance(value, list | dict):
            items = decoder.decode_list(value)
            body[key] = items if key == messages_key else list(items)
    return body

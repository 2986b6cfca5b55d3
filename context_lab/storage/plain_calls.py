"""Convert a call to and from self-contained JSON, for recordings that ship with the package."""

from context_lab.core import Call, Json
from context_lab.storage.serialization import CALL_FIELDS, CHANGE_FIELDS, LABEL_FIELDS


def serialize_plain_call(call: Call, **labels: str | None) -> Json:
    """Return `call` with `labels` applied, and without this machine's endpoint, kernel and cell."""
    stored_labels = LABEL_FIELDS.serialize(call.labels.replace(kernel=None, cell=None, **labels))
    stored_labels["changes"] = [CHANGE_FIELDS.serialize(change) for change in call.labels.changes]
    return CALL_FIELDS.serialize_all(call) | {"endpoint": None, "labels": stored_labels}


def deserialize_plain_call(record: Json) -> Call:
    changes = tuple(map(CHANGE_FIELDS.deserialize, record["labels"]["changes"]))
    labels = LABEL_FIELDS.deserialize(record["labels"] | {"changes": changes})
    return CALL_FIELDS.deserialize(record | {"labels": labels})

"""Convert a dataclass to and from a stored JSON object whose keys are fixed."""

from dataclasses import MISSING, Field, fields
from typing import Any

from context_lab.core import Json


class StoredFields[T]:
    """The stored keys of a dataclass, given as `stored_key="attribute_name"`.

    A released key never changes. To rename an attribute, change only the string.
    """

    def __init__(self, dataclass_type: type[T], /, **attribute_names: str) -> None:
        self.dataclass_type, self.attribute_names = dataclass_type, attribute_names
        declared_fields = fields(dataclass_type)  # type: ignore[arg-type]
        defaults = {field.name: _get_default(field) for field in declared_fields}
        self._fields = [(key, name, defaults[name]) for key, name in attribute_names.items()]

    def serialize(self, instance: T) -> Json:
        """Return the attributes of `instance` that differ from their defaults, by stored key."""
        return {
            key: value
            for key, name, default in self._fields
            if (value := getattr(instance, name)) != default
        }

    def serialize_all(self, instance: T, **overrides: Any) -> Json:
        """Return every attribute by stored key. An attribute that `overrides` has is not read."""
        return {
            key: overrides[key] if key in overrides else getattr(instance, name)
            for key, name in self.attribute_names.items()
        }

    def deserialize(self, record: Json) -> T:
        """Return the instance that `record` describes. Unknown keys are skipped."""
        names = self.attribute_names.items()
        return self.dataclass_type(**{name: record[key] for key, name in names if key in record})


def _get_default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()

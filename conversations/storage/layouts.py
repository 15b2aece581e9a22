"""The mapping between the keys of a stored JSON object and the attributes of a class."""

import dataclasses
from itertools import compress
from operator import attrgetter, ne
from typing import Any, NamedTuple

from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel

from conversations.schemas import construct_unvalidated
from conversations.storage.versioning import JsonDocument

_REQUIRED = object()


class StoredField(NamedTuple):
    """`key` and `default` belong to the stored format. Only `attribute` follows a rename in Python."""

    key: str
    attribute: str
    # A value equal to `default` is not stored. A field with no default is always stored.
    default: Any = _REQUIRED


class RecordLayout:
    """The stored fields of a pydantic model or a dataclass, of which there must be at least two."""

    def __init__(self, value_class: Any, *fields: StoredField) -> None:
        self.value_class = value_class
        self._keys, self._attributes, self._defaults = zip(*fields, strict=True)
        self._get_values = attrgetter(*self._attributes)
        self._attributes_by_key = {field.key: field.attribute for field in fields}
        self._defaults_by_attribute = {field.attribute: field.default for field in fields}
        self._required_keys = {field.key for field in fields if field.default is _REQUIRED}
        self._mutable_fields = [field for field in fields if isinstance(field.default, list | dict)]
        self.unstored_attributes = self._list_class_attributes() - set(self._attributes)
        if unknown_attributes := set(self._attributes) - self._list_class_attributes():
            raise ImproperlyConfigured(
                f"{value_class.__name__} has no attributes {sorted(unknown_attributes)}. "
                "After a rename, update the `attribute` of each StoredField and keep its `key`."
            )

    def encode_record(self, value: Any) -> JsonDocument:
        """Return the attributes of `value` that differ from their stored defaults, by stored key."""
        values = self._get_values(value)
        return dict(compress(zip(self._keys, values, strict=True), map(ne, values, self._defaults)))

    def decode_record(self, record: JsonDocument) -> dict[str, Any]:
        """Return the value of every stored field in `record`, by attribute name."""
        if not self._required_keys <= record.keys():
            missing_keys = sorted(self._required_keys - record.keys())
            raise ValueError(f"Stored {self.value_class.__name__} record lacks the keys {missing_keys}.")
        values = self._defaults_by_attribute.copy()
        for key in record:
            if key in self._attributes_by_key:
                values[self._attributes_by_key[key]] = record[key]
        for key, attribute, default in self._mutable_fields:
            if key not in record:
                values[attribute] = default.copy()
        return values

    def construct_model(self, record: JsonDocument) -> Any:
        """Return the pydantic model for `record`, without validation."""
        values = self.decode_record(record)
        for attribute in self.unstored_attributes:
            values[attribute] = self.value_class.model_fields[attribute].get_default(call_default_factory=True)
        return construct_unvalidated(self.value_class, values)

    def _list_class_attributes(self) -> set[str]:
        if issubclass(self.value_class, BaseModel):
            return set(self.value_class.model_fields)
        return {field.name for field in dataclasses.fields(self.value_class)}

"""Validate JSON against operators' schemas, with no remote references and with bounded time for patterns and $refs."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

from evaluation.checks.matching import compile_pattern

# Without a limit, 40 definitions that each reference the next one twice would take 2**40 steps.
MAX_REF_RESOLUTIONS = 20_000
_resolution_count: ContextVar[int] = ContextVar("resolution_count")


def validate_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return `schema` without its `$schema` keys. Raise ValueError if it is invalid or uses an unsafe keyword."""
    from jsonschema import SchemaError

    _resolution_count.set(0)
    try:
        _build_validator_class().check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema at {error.json_path}: {error.message[:200]}") from None
    for key, value in _iter_nested_items(schema):
        if key in ("$ref", "$dynamicRef") and isinstance(value, str) and not value.startswith("#"):
            raise ValueError(f"{key} may only point inside the schema, as in #/$defs/name")
        if key == "pattern" and isinstance(value, str):
            compile_pattern(value)
        if key == "patternProperties":
            # jsonschema matches these with the `re` module, which can take exponential time.
            raise ValueError("patternProperties is not supported; use propertyNames with additionalProperties")
    return _strip_dialect(schema)


def find_schema_violation(schema: dict[str, Any], document: Any) -> str:
    """Describe the first violation of `schema` in `document`, or return an empty string.

    Raise LookupError if a reference cannot be resolved.
    """
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    _resolution_count.set(0)
    try:
        error = next(_build_validator_class()(schema, registry=Registry()).iter_errors(document), None)
    except (Unresolvable, RecursionError):
        raise LookupError("a $ref in the schema leads nowhere or in a circle") from None
    return f"at {error.json_path}, {error.message[:200]}" if error else ""


@cache
def _build_validator_class() -> Any:
    """Build a validator class that matches patterns with RE2 and limits reference resolutions."""
    from jsonschema import Draft202012Validator, ValidationError, validators

    def validate_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Any]:
        if isinstance(instance, str) and not compile_pattern(pattern).search(instance):
            yield ValidationError(f"{instance[:60]!r} does not match {pattern!r}")

    reference_keywords = {
        name: _limit_resolutions(Draft202012Validator.VALIDATORS[name]) for name in ("$ref", "$dynamicRef")
    }
    return validators.extend(Draft202012Validator, {"pattern": validate_pattern, **reference_keywords})


def _limit_resolutions(resolve: Callable[..., Any]) -> Callable[..., Any]:
    def resolve_within_limit(*arguments: Any) -> Any:
        _resolution_count.set(count := _resolution_count.get() + 1)
        if count > MAX_REF_RESOLUTIONS:
            raise LookupError(f"the schema's $refs were followed more than {MAX_REF_RESOLUTIONS:,} times")
        return resolve(*arguments)

    return resolve_within_limit


def _iter_nested_items(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield key, item
            yield from _iter_nested_items(item)


def _strip_dialect(value: Any) -> Any:
    """Remove every `$schema` key, which would make jsonschema switch to its default validator and the `re` module."""
    if isinstance(value, dict):
        return {key: _strip_dialect(item) for key, item in value.items() if key != "$schema"}
    return [_strip_dialect(item) for item in value] if isinstance(value, list) else value

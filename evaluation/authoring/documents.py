"""Parse operator-written YAML and JSON from files and admin form fields."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import BaseResolver

from conversations.encoding.density import check_json_density, check_yaml_density
from conversations.encoding.text import MAX_NESTING_DEPTH, parse_json
from conversations.exceptions import InputTooLargeError, InvalidInputError

MAX_FILE_BYTES = 64 * 2**20
MAX_VALUES = 5_000_000
_TRUNCATED_SCALAR_SUFFIX = re.compile(r" #\d|(?<=\d),\d{3}(?!\d)")
# The keys whose values are text, even if they look like numbers.
_TEXT_KEYS = {
    *("contains", "contains_any", "not_contains", "equals", "in_order", "matches", "not_matches"),
    *("$contains", "$matches", "turns", "expected"),
}


class _StrictLoader(Composer, CParser, SafeConstructor, BaseResolver):
    """A safe YAML loader that resolves only JSON-style nulls, booleans and numbers.

    YAML 1.1 would parse `10:30` as 630, `no` as false and `007` as 7. This loader keeps them as strings.
    """

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        for base in (Composer, SafeConstructor, BaseResolver):
            base.__init__(self)
        self._lines = text.split("\n")

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        """Reject an unquoted scalar that YAML would truncate.

        In `Order #1182` the number would become a comment, and `[$1,975]` would become two items.
        """
        node = super().compose_scalar_node(anchor)
        line, column = node.end_mark.line, node.end_mark.column
        if (
            not node.style
            and node.value
            and line < len(self._lines)
            and _TRUNCATED_SCALAR_SUFFIX.match(self._lines[line], column)
        ):
            raise InvalidInputError(
                f"line {line + 1}: YAML would cut the text after {node.value[-40:]!r}; "
                "put quotes around it, or a space after the comma or #"
            )
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Reject duplicate keys, which PyYAML would silently overwrite. Keep the spelling of text such as `3.10`."""
        node, seen_keys, pairs = super().compose_mapping_node(anchor), set(), []
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen_keys:
                    raise InvalidInputError(f"line {key.start_mark.line + 1}: the key {key.value[:60]} is given twice")
                seen_keys.add(key.value)
                if key.value in _TEXT_KEYS:
                    value = _preserve_number_spelling(value)
            pairs.append((key, value))
        node.value = pairs
        return node


def _preserve_number_spelling(node: yaml.Node, *, is_item: bool = False) -> yaml.Node:
    """Return `node`, a scalar or a list, with each decimal that a float would respell turned into a string.

    Other numbers stay numbers, so that the digests of existing cases do not change.
    """
    if isinstance(node, yaml.SequenceNode) and not is_item:
        items = [_preserve_number_spelling(item, is_item=True) for item in node.value]
        return yaml.SequenceNode(node.tag, items, node.start_mark, node.end_mark)
    if isinstance(node, yaml.ScalarNode) and node.tag.endswith(":float") and str(float(node.value)) != node.value:
        return yaml.ScalarNode(BaseResolver.DEFAULT_SCALAR_TAG, node.value, node.start_mark, node.end_mark)
    return node


for _tag, _pattern in {
    "null": "null|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9]\d{0,30})",
    "float": r"-?(?:0|[1-9]\d*)\.\d+",
    "merge": "<<",
}.items():
    _StrictLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str) -> Any:
    """Parse `text`, raising `InvalidInputError` if it is malformed, too deeply nested or too large."""

    @cache
    def count_values(node: yaml.Node) -> int:
        if isinstance(node, yaml.MappingNode):
            return 1 + sum(count_values(key) + count_values(value) for key, value in node.value)
        return 1 + (
            sum(map(count_values, node.value)) if isinstance(node, yaml.SequenceNode) else len(node.value) // 50
        )

    check_yaml_density(text.encode(errors="replace"))
    try:
        loader = _StrictLoader(text)
        if (root := loader.get_single_node()) is None:
            return None
        if count_values(root) > MAX_VALUES:
            raise InputTooLargeError(f"holds more than {MAX_VALUES:,} values once its aliases are expanded")
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        location = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidInputError(f"not valid YAML{location}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, KeyError):
        raise InvalidInputError(
            "not valid YAML: it holds a control character or a value that does not fit its tag"
        ) from None
    except RecursionError:
        raise InvalidInputError(f"is nested more than {MAX_NESTING_DEPTH} levels deep") from None


def to_yaml(value: Any) -> str:
    return yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=100) if value else ""


def read_bytes(path: Path) -> bytes:
    """Read at most `MAX_FILE_BYTES + 1` bytes, so that `check_file_size` can detect an oversized file."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"cannot be read: {error.strerror}") from None


def check_file_size(content: bytes) -> None:
    if len(content) > MAX_FILE_BYTES:
        raise InputTooLargeError(f"is larger than {MAX_FILE_BYTES >> 20} MiB")


def decode_utf8(content: bytes) -> str:
    check_file_size(content)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"is not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def parse_document(filename: str, content: bytes) -> Any:
    """Parse `content` as JSON if `filename` ends in `.json`, and as YAML otherwise."""
    if filename.lower().endswith(".json"):
        check_json_density(content)
        return parse_json(decode_utf8(content))
    return parse_yaml(decode_utf8(content))

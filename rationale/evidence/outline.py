"""Parse the records and lists in a text with their offsets, which a JSON parser would discard.

The parser is deliberately lenient: tools return JSON inside prose, JSON inside JSON strings, and Python literals.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from operator import attrgetter

MAX_DEPTH = 50

_CONTAINER_START = re.compile(r"""\{\s*["'}]|\[\s*["'{\[\]\d]""")
_TOKEN = re.compile(r"""([\[{])|([\]}])|("(?:[^"\\]++|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[^\s,:\[\]{}"']+)(\s*:)?""")
_NESTED_JSON = re.compile(r'"(?:\[|\{|\\n|\s){1,40}\\"(?:[^"\\]|\\.)*+(?:"|\Z)')
_NUMBER = re.compile(r"""["']?[$€£]?(-?\d{1,15}(?:\.\d{1,12})?)["']?""")


@dataclass(eq=False, slots=True)
class OutlineNode:
    key: str
    start: int
    end: int
    parent: "OutlineNode | None" = field(repr=False)
    children: "list[OutlineNode]" = field(default_factory=list, repr=False)
    is_list: bool = False
    number: Decimal | None = None

    @property
    def path(self) -> str:
        """Return the keys from this node up to the root, separated by spaces."""
        return f"{self.key} {self.parent.path}".strip() if self.parent else self.key

    def iter_subtree(self) -> "Iterator[OutlineNode]":
        yield self
        for child in self.children:
            yield from child.iter_subtree()


class Outline:
    """The trees of the JSON-like containers in a text. `lists` has the lists at every depth."""

    def __init__(self, text: str) -> None:
        self.roots: list[OutlineNode] = []
        self.lists: list[OutlineNode] = []
        self._leaves: list[OutlineNode] = []
        if '\\"' in text:
            # Unescape nested JSON with replacements of equal length, which preserves offsets.
            text = _NESTED_JSON.sub(
                lambda match: " " + match[0][1:-1].replace('\\"', ' "').replace("\\n", "  ") + " ", text
            )
        position = 0
        while start_match := _CONTAINER_START.search(text, position):
            position = self._parse_container(text, start_match.start())

    def find_leaf(self, offset: int) -> OutlineNode | None:
        index = bisect_right(self._leaves, offset, key=attrgetter("start")) - 1
        return self._leaves[index] if index >= 0 and offset < self._leaves[index].end else None

    def _parse_container(self, text: str, start: int) -> int:
        """Add the container at offset `start` to the outline, and return the offset at which parsing stopped."""
        stack: list[OutlineNode] = []
        key = ""
        for token in _TOKEN.finditer(text, start):
            opening_bracket, closing_bracket, scalar, is_key = token.groups()
            if closing_bracket:
                container = stack.pop()
                container.end = token.end()
                if (
                    not container.is_list
                    and len(container.children) > 1
                    and all(entry.children for entry in container.children)
                ):
                    self.lists.append(container)  # An object of records keyed by ID counts as a list.
                if not stack:
                    return token.end()
            elif is_key:
                key = scalar.strip("\"' ")
            elif len(stack) >= MAX_DEPTH:
                return token.end()
            else:
                node = OutlineNode(key, *token.span(), stack[-1] if stack else None, is_list=opening_bracket == "[")
                (stack[-1].children if stack else self.roots).append(node)
                key = ""
                if node.is_list:
                    self.lists.append(node)
                if opening_bracket:
                    stack.append(node)
                else:
                    node.number = Decimal(number_match[1]) if (number_match := _NUMBER.fullmatch(scalar)) else None
                    self._leaves.append(node)
        return len(text)

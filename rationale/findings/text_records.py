"""Parse the records of a result that is not JSON: "key: value" text, object reprs, and pipe or comma tables."""

import re
from collections.abc import Iterator

from rationale.evidence.outline import OutlineNode

MAX_TEXT_LENGTH = 50_000

_KEY = r"[A-Za-z][\w-]{0,30}(?: [A-Za-z][\w-]{0,20}){0,2}"
_PAIR = re.compile(
    rf"""(?mx)
    ^[ \t>*•-]*+(?:\d+[.)]\ )?(?P<kind>[A-Za-z]+)\ (?P<id>\#?(?=[\w-]*\d)[\w-]{{3,}})(?=:\s|\ [-–(|]|,\ |\ ?$)
    | \b(?P<argument>\w{{1,40}})=(?P<literal>'[^'\n]*'|"[^"\n]*"|[^\s,;|()\[\]]++(?!\())
    | (?:^[ \t>*•-]*+(?:\d+[.)]\ )?|(?<=[,;|:.-]\ )|(?<=\())(?P<key>{_KEY.replace(" ", "[ ]")})\**:\**\ ++
      (?P<value>[^\n|;]{{1,200}}?)(?=[.)]?\ ?(?:$|[|;])|[,.]\ {_KEY.replace(" ", "[ ]")}:\ )
    """
)
_TABLE_HEADER = re.compile(rf"(?m)^\|? ?{_KEY}(?: *([|\t]|,(?! )) *{_KEY}){{1,40}} *\|? *\n(?:[|: -]+\n)?")

_Pair = tuple[str, int, int]


def parse_text_records(text: str) -> list[OutlineNode]:
    """Return one root, as `Outline.roots` would: a record, or a list of records. Prose has none."""
    if len(text) > MAX_TEXT_LENGTH:
        return []
    rows = list(_iter_table_rows(text)) or list(_iter_pair_groups(text))
    if not (rows := [row for row in rows if len(row) > 1]):
        return []
    root = OutlineNode("", rows[0][0][1], rows[-1][-1][2], None, is_list=True) if len(rows) > 1 else None
    records = [OutlineNode("", row[0][1], row[-1][2], root) for row in rows]
    for record, row in zip(records, rows, strict=True):
        record.children = [OutlineNode(key, start, end, record) for key, start, end in row]
    if not root:
        return records
    root.children = records
    return [root]


def _iter_pair_groups(text: str) -> Iterator[list[_Pair]]:
    """Yield the pairs of each record. A blank line or a repeated key starts the next record."""
    pairs: list[_Pair] = []
    for match in _PAIR.finditer(text):
        key = match["key"] or match["argument"] or f"{match['kind']} id"
        if pairs and ("\n\n" in text[pairs[-1][2] : match.start()] or any(pair[0] == key for pair in pairs[-50:])):
            yield pairs
            pairs = []
        pairs.append((key, *match.span(match.lastgroup or 0)))
    yield pairs


def _iter_table_rows(text: str) -> Iterator[list[_Pair]]:
    if not (header := _TABLE_HEADER.search(text)):
        return
    cell_pattern = re.compile(rf"[^{header[1]}\s](?:[^{header[1]}\n]*[^{header[1]}\s])?")
    keys = cell_pattern.findall(header[0].partition("\n")[0])
    for line in re.compile(r".+").finditer(text, header.end()):
        cells = list(cell_pattern.finditer(text, *line.span()))
        if len(cells) == len(keys):
            yield [(key, *cell.span()) for key, cell in zip(keys, cells, strict=True)]

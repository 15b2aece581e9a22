"""Find the amounts that an exchange of items or a payment changes, which a reply often leaves unstated."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from rationale.evidence.outline import OutlineNode
from rationale.evidence.terms import MONEY_STEMS, extract_stems
from rationale.grounding.operands import Operand, deduplicate_operands, subtract_operands, sum_operands
from rationale.grounding.records import MAX_NAMED_RESULTS, ReplyContext, SourceRecord

MAX_EXCHANGED_ITEMS = 8
MAX_ACCOUNT_AMOUNTS = 4

_ACCOUNT_FIELD = re.compile(r"""(?:balance|total|paid|"amount)\w{0,12}\\?["']: ?["']?(\d)""")


def iter_exchange_differences(records: Iterable[SourceRecord], context: ReplyContext) -> Iterator[Operand]:
    """Yield the net price change if each of `records` replaces the item of the same name, then each single change.

    A variant takes the name of the product that contains it, and the replaced item is in another result.
    """
    names_by_node = {record.node: name for name, record in context.records_with_names}
    pairs_by_name: dict[frozenset[str], dict[object, tuple[Operand, Operand]]] = defaultdict(dict)
    for record in islice(records, MAX_EXCHANGED_ITEMS * 4) if names_by_node else ():
        name, new_price = _find_name(record.node, names_by_node), _find_price(record)
        if not (name and new_price):
            continue
        other_records = (
            other
            for other_name, other in context.records_with_names
            if other_name == name and other.source != record.source
        )
        if (
            old_price := next(filter(None, map(_find_price, other_records)), None)
        ) and old_price.number != new_price.number:
            pairs_by_name[name].setdefault(new_price.number, (old_price, new_price))
    pairs = [pair for pairs_by_price in pairs_by_name.values() for pair in pairs_by_price.values()]
    if len(pairs) == len(pairs_by_name) > 1:  # With several variants of one item, the choice is still open.
        old_prices, new_prices = zip(*pairs, strict=True)
        yield subtract_operands(sum_operands(old_prices), sum_operands(new_prices))
    yield from (subtract_operands(*pair) for pair in pairs[:MAX_EXCHANGED_ITEMS])


def list_account_amounts(context: ReplyContext) -> list[Operand]:
    """Return the balances, totals and payments of the recent results that have only a few, newest first."""
    operands = []
    for source in context.recent_results[:MAX_NAMED_RESULTS]:
        matches = list(islice(_ACCOUNT_FIELD.finditer(source.text), MAX_ACCOUNT_AMOUNTS + 1))
        for match in matches if len(matches) <= MAX_ACCOUNT_AMOUNTS else ():
            if (leaf := source.outline.find_leaf(match.start(1))) and leaf.number:
                operands.append(Operand(leaf.number, spans=(SourceRecord(source, leaf).build_span(leaf),)))
    return deduplicate_operands(operands)[:MAX_ACCOUNT_AMOUNTS]


def _find_name(node: OutlineNode | None, names_by_node: dict[OutlineNode, frozenset[str]]) -> frozenset[str] | None:
    while node and node not in names_by_node:
        node = node.parent
    return names_by_node[node] if node else None


def _find_price(record: SourceRecord) -> Operand | None:
    for node in record.node.children[:50]:
        if node.number and not MONEY_STEMS.isdisjoint(extract_stems(node.key)):
            return Operand(node.number, spans=(record.build_span(node),))
    return None

"""Numbers that record their own derivation, and the arithmetic operations that combine them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import combinations, product
from typing import NamedTuple

from rationale.evidence.sources import TextSpan
from rationale.grounding.entries import Derivation, ReceiptEntry


class Operand(NamedTuple):
    """A node of an expression tree: a number with source `spans`, or the result of combining `parts`.

    `template` is formatted only for the candidate that matches a claim, which keeps the search cheap.
    """

    number: Decimal
    template: str = "{}"
    parts: "tuple[Operand, ...]" = ()
    spans: tuple[TextSpan, ...] = ()
    is_subtotal: bool = False

    def contains_operand(self, number: Decimal) -> bool:
        return any(part.number == number or part.contains_operand(number) for part in self.parts)

    def to_derivation(self) -> Derivation:
        if not self.parts:
            return Derivation(self.template.format(f"{self.number.normalize():f}"), self.spans)
        derivations = [part.to_derivation() for part in self.parts]
        is_multiplicative = any(sign in self.template for sign in "×÷")
        texts = []
        for index, (part, (text, _)) in enumerate(zip(self.parts, derivations, strict=True)):
            is_subtracted = index > 0 and "−" in self.template
            needs_parentheses = re.search("[+−]", part.template) and (is_multiplicative or is_subtracted)
            texts.append(f"({text})" if needs_parentheses else text)
        return Derivation(self.template.format(*texts), tuple(span for _, spans in derivations for span in spans))


def build_operand(entry: ReceiptEntry) -> Operand:
    return Operand(entry.claim.number, spans=entry.spans, is_subtotal=bool(entry.computation))


def sum_operands(operands: Sequence[Operand]) -> Operand:
    if len(operands) == 1:
        return operands[0]
    template = " + ".join(["{}"] * len(operands)) if len(operands) <= 8 else f"{{}} + {{}} + {len(operands) - 2} more"
    return Operand(sum((operand.number for operand in operands), Decimal(0)), template, tuple(operands))


def subtract_operands(first: Operand, second: Operand) -> Operand:
    """Return the absolute difference of `first` and `second`."""
    larger, smaller = (first, second) if first.number >= second.number else (second, first)
    return Operand(larger.number - smaller.number, "{} − {}", (larger, smaller))


def multiply_operands(operand: Operand, multiplier: Operand) -> Operand:
    return Operand(operand.number * multiplier.number, "{} × {}", (operand, multiplier))


def deduplicate_operands(operands: Iterable[Operand]) -> list[Operand]:
    """Return the first operand for each distinct non-zero number."""
    operands_by_number: dict[Decimal, Operand] = {}
    for operand in operands:
        operands_by_number.setdefault(operand.number, operand)
    return [operand for number, operand in operands_by_number.items() if number]


def iter_pair_combinations(operands: Sequence[Operand]) -> Iterator[Operand]:
    """Yield the difference and sum of each pair of `operands`, exhausting earlier operands first."""
    for index in range(1, len(operands)):
        yield from iter_cross_combinations(operands[index : index + 1], operands[:index])


def iter_cross_combinations(left_operands: Sequence[Operand], right_operands: Sequence[Operand]) -> Iterator[Operand]:
    """Yield the difference and sum of each left operand with each right operand."""
    for first, second in product(left_operands, right_operands):
        yield subtract_operands(first, second)
        yield sum_operands((first, second))


def iter_products(operands: Iterable[Operand], multipliers: Sequence[Operand]) -> Iterator[Operand]:
    return (multiply_operands(operand, multiplier) for operand, multiplier in product(operands, multipliers))


def iter_group_differences(operands: Sequence[Operand]) -> Iterator[Operand]:
    """Yield the difference between the sums of old and new items, listed alternately or in two consecutive groups."""
    for count in range(4, min(len(operands), 10) + 1, 2):
        items = operands[-count:]
        yield subtract_operands(sum_operands(items[::2]), sum_operands(items[1::2]))
        yield subtract_operands(sum_operands(items[: count // 2]), sum_operands(items[count // 2 :]))


def iter_remainders(operands: Sequence[Operand]) -> Iterator[Operand]:
    """Yield, for each of the last three to six `operands`, the largest less all the others."""
    for count in range(3, min(len(operands), 6) + 1):
        largest = max(items := list(operands[-count:]), key=lambda operand: operand.number)
        items.remove(largest)
        if (remainder := largest.number - sum(item.number for item in items)) > 0:
            yield Operand(remainder, " − ".join(["{}"] * count), (largest, *items))


def iter_percentages(operands: Sequence[Operand]) -> Iterator[Operand]:
    """Yield, for each pair, the smaller as a percentage of the larger, and the percentage change in each direction."""
    for first, second in combinations(operands, 2):
        smaller, larger = sorted((first, second), key=lambda operand: operand.number)
        difference = subtract_operands(first, second)
        for part, base in ((smaller, larger), (difference, larger), (difference, smaller)):
            yield Operand(100 * part.number / base.number, "{} ÷ {}", (part, base))

"""Evaluate the arithmetic that a reply itself sets out: an equation, a table's row formula or a list's total.

Each gives one expected result and needs no search, so it applies to any number of values and cannot match by chance.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import combinations

from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.layout import ReplyLayout, ReplyLine, is_money
from rationale.grounding.operands import Operand, build_operand, multiply_operands, subtract_operands, sum_operands
from rationale.values.parser import ValueKind

MAX_EQUATION_TERMS = 24
MAX_ROW_OPERANDS = 4
MAX_SIBLING_ROWS = 6
MIN_SIBLING_ROWS = 3

TOTAL_WORD = re.compile(r"(?i)total|\bsum\b|gesamt|summe")
_SUBTOTAL_LINE = re.compile(r"(?i)\W*(?:\w+ )?(?:sub-?)?total")
_MEASURED_KINDS = (ValueKind.DURATION, ValueKind.MEASURE)
_EQUALS_SIGN = re.compile(r"=[\s*\\$]*[-−–+]?\**\Z")
_TRAILING_OPERATOR = re.compile(r"\s*(?:[+×÷/(]|[-−–x] ?[$€£\d]|\\(?:times|cdot|div))")
_OPERATOR = re.compile(r"[+×÷()]|\\(?:times|cdot|div)|(?<![\w*])[-−–x*/](?![\w*])|−|\A[-–x*/]\Z")
_OPERATOR_ALIASES = {"-": "−", "–": "−", "x": "×", "*": "×", "/": "÷", "\\times": "×", "\\cdot": "×", "\\div": "÷"}
_MULTIPLICATION_SIGN = re.compile(r"×| [x*] |\\times")
_PARENTHETICAL = re.compile(r"\([^()]*\)")
_EXPRESSION_BOUNDARY = re.compile(r"[:=|;,•]|<br>|[.!?] |\b(?:and|or|so|is|plus|minus|less)\b")
_BREAKDOWN = re.compile(r"\**(?: per [a-z]+| each| total)?\** \(([^()\n]{1,100})\)")
# A dash may be a range, and a term that is "per person" has an unstated multiplier.
_INEXACT_BREAKDOWN = re.compile(r",\D|[-−–=;:]|\+.*\b(?:each|per|and|plus)\b|\b(?:each|per|and|plus)\b.*\+")
_ROW_OPERATIONS: tuple[Callable[[Operand, Operand], Operand], ...] = (
    multiply_operands,
    subtract_operands,
    lambda first, second: sum_operands((first, second)),
)


def evaluate_equation(entry: ReceiptEntry, layout: ReplyLayout, suspect: ReceiptEntry | None = None) -> Operand | None:
    """Return the left side of the equation whose right side is `entry`, or None if it is not fully understood.

    Every term but `suspect` must be established.
    """
    claim, line = entry.claim, layout.get_line(entry.claim)
    equals_match = _EQUALS_SIGN.search(layout.text, max(line.start, claim.start - 12), claim.start)
    if not equals_match or claim.kind == ValueKind.PERCENTAGE or _TRAILING_OPERATOR.match(layout.text, claim.end):
        return None
    terms = _list_preceding_entries(entry, line, MAX_EQUATION_TERMS)
    return _evaluate_terms(entry, terms, (line.start, equals_match.start()), layout, suspect)


def evaluate_breakdown(entry: ReceiptEntry, layout: ReplyLayout, suspect: ReceiptEntry | None = None) -> Operand | None:
    """Return the sum or product in parentheses after `entry`, as in "$205 ($110 + $95)"."""
    if not (match := _BREAKDOWN.match(layout.text, entry.claim.end)) or _INEXACT_BREAKDOWN.search(match[1]):
        return None
    terms = [
        other for other in layout.get_line(entry.claim).entries if match.start(1) <= other.claim.start < match.end()
    ]
    return _evaluate_terms(entry, terms, match.span(1), layout, suspect)


def _evaluate_terms(
    entry: ReceiptEntry,
    terms: list[ReceiptEntry],
    span: tuple[int, int],
    layout: ReplyLayout,
    suspect: ReceiptEntry | None,
) -> Operand | None:
    """Evaluate the expression that ends `span` of the reply, and that gives `entry`."""
    claim, (start, end) = entry.claim, span
    tokens: list[Operand | str] = []
    used_terms: list[ReceiptEntry] = []
    for term in [*reversed(terms), None]:
        gap = _PARENTHETICAL.sub("", layout.text[term.claim.end if term else start : end])
        *earlier_clauses, clause = _EXPRESSION_BOUNDARY.split(gap)
        if not term and not earlier_clauses:
            clause = clause.lstrip(" -*")  # A list marker.
        operators = [_OPERATOR_ALIASES.get(symbol, symbol) for symbol in _OPERATOR.findall(clause)]
        tokens[:0] = operators
        if not term or earlier_clauses or (used_terms and not set(operators) - set("()")):
            break
        operand = build_operand(term)
        if term.claim.kind == ValueKind.PERCENTAGE:
            if not _MULTIPLICATION_SIGN.search(layout.text, max(0, term.claim.start - 8), term.claim.end + 3):
                return None  # "$80 + 10%" adds a share of a base that it does not state.
            operand = Operand(operand.number / 100, "{}%", (operand,))
        tokens.insert(0, operand)
        used_terms.append(term)
        end = term.claim.start
    kinds_with_units = (ValueKind.AMOUNT,) if is_money(claim) else _MEASURED_KINDS
    has_mixed_units = {term.claim.unit for term in used_terms if term.claim.kind in kinds_with_units} - {claim.unit}
    if (
        len(used_terms) < 2
        or has_mixed_units
        or not all(term is suspect or _is_usable_term(term) for term in used_terms)
    ):
        return None
    try:
        return _ExpressionParser(tokens).parse_expression()
    except (ValueError, ArithmeticError):
        return None


def _is_usable_term(term: ReceiptEntry) -> bool:
    """Return whether `term` is established, or is a small count that needs no source."""
    return term.is_supported or not term.claim.is_definite


class _ExpressionParser:
    """A recursive-descent parser of operands and the symbols + − × ÷ ( ). It raises ValueError on bad syntax."""

    def __init__(self, tokens: list[Operand | str]) -> None:
        self._tokens = tokens[::-1]
        # The whole equation may be in parentheses, as in "(3 × $50 = $150)".
        if tokens[0] == "(" and tokens.count("(") > tokens.count(")"):
            self._tokens.pop()

    def parse_expression(self) -> Operand:
        result = self._parse_sum()
        if self._tokens:
            raise ValueError(f"Unexpected token {self._tokens[-1]!r}.")
        return result

    def _parse_sum(self) -> Operand:
        terms, template = [self._parse_product()], "{}"
        number = terms[0].number
        while symbol := self._pop_symbol("+", "−"):
            terms.append(term := self._parse_product())
            template, number = f"{template} {symbol} {{}}", number + (term.number if symbol == "+" else -term.number)
        return Operand(number, template, tuple(terms)) if len(terms) > 1 else terms[0]

    def _parse_product(self) -> Operand:
        result = self._parse_factor()
        while symbol := self._pop_symbol("×", "÷"):
            factor = self._parse_factor()
            number = result.number * factor.number if symbol == "×" else result.number / factor.number
            result = Operand(number, f"{{}} {symbol} {{}}", (result, factor))
        return result

    def _parse_factor(self) -> Operand:
        if self._pop_symbol("("):
            result = self._parse_sum()
            if self._pop_symbol(")"):
                return result
        elif self._tokens and isinstance(token := self._tokens.pop(), Operand):
            return token
        raise ValueError("Expected an operand or a closing parenthesis.")

    def _pop_symbol(self, *symbols: str) -> str:
        return str(self._tokens.pop()) if self._tokens and self._tokens[-1] in symbols else ""


def evaluate_row_formula(entry: ReceiptEntry, layout: ReplyLayout) -> Operand | None:
    """Apply to the row of `entry` the formula of its column in neighbouring rows, such as price × quantity."""
    line = layout.get_line(entry.claim)
    if not (3 <= len(line.entries) <= 12 and is_money(entry.claim)):
        return None
    column_index, signature = line.entries.index(entry), _build_row_signature(line)
    nearby_lines = layout.lines[max(0, line.index - MAX_SIBLING_ROWS) : line.index + MAX_SIBLING_ROWS + 1]
    siblings = [other for other in nearby_lines if other is not line and _build_row_signature(other) == signature]
    if len(siblings) < MIN_SIBLING_ROWS:
        return None
    match_counts = Counter(
        formula
        for sibling in siblings
        for formula, result in _iter_row_results(sibling.entries[:column_index])
        if abs(result.number - sibling.entries[column_index].claim.number) <= Decimal("0.005")
    )
    min_match_count = max(MIN_SIBLING_ROWS, len(siblings) - 1)
    operand_entries = line.entries[:column_index]
    if not all(map(_is_usable_term, operand_entries[-MAX_ROW_OPERANDS:])):
        return None
    results = [
        result for formula, result in _iter_row_results(operand_entries) if match_counts[formula] >= min_match_count
    ]
    # Several formulas fit if, for example, every sibling's quantity is 1.
    return min(results, key=lambda result: abs(result.number - entry.claim.number), default=None)


def _build_row_signature(line: ReplyLine) -> tuple[object, ...]:
    if len(line.entries) > 12:
        return ()
    return bool(TOTAL_WORD.search(line.text)), *(is_money(entry.claim) for entry in line.entries)


def _iter_row_results(entries: Sequence[ReceiptEntry]) -> Iterator[tuple[tuple[int, int, int], Operand]]:
    """Yield each binary operation on `entries`, keyed by the indexes of its operands and its operator."""
    operands = list(enumerate(map(build_operand, entries[-MAX_ROW_OPERANDS:])))
    for (first_index, first), (second_index, second) in combinations(operands, 2):
        for operation_index, operation in enumerate(_ROW_OPERATIONS):
            yield (first_index, second_index, operation_index), operation(first, second)


def list_total_items(entry: ReceiptEntry, layout: ReplyLayout) -> list[ReceiptEntry]:
    """Return the last amount of each line in the list above `entry`, if `entry` is labelled as a total."""
    line = layout.get_line(entry.claim)
    is_first_amount = not any(is_money(other.claim) for other in _list_preceding_entries(entry, line, 12))
    if not (is_money(entry.claim) and is_first_amount and TOTAL_WORD.search(layout.get_sentence_prefix(entry.claim))):
        return []
    items: list[ReceiptEntry] = []
    for index in range(line.index - 1, -1, -1):
        item_line = layout.lines[index]
        if item_line.is_blank and not items:
            continue
        if not (amounts := [other for other in item_line.entries if is_money(other.claim)]):
            break
        if not amounts[-1].is_supported:
            return []
        items.append(amounts[-1])
        if _SUBTOTAL_LINE.match(item_line.text):  # It includes the lines above it.
            break
    return items[::-1] if len(items) > 1 else []


def _list_preceding_entries(entry: ReceiptEntry, line: ReplyLine, limit: int) -> list[ReceiptEntry]:
    index = bisect_left(line.entries, entry.claim.start, key=lambda other: other.claim.start)
    return line.entries[max(0, index - limit) : index]

"""Verify an expression that a model proposes for a value that the receipt could not derive."""

import ast
import operator
import re
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal

from rationale.evidence.sources import TextSpan
from rationale.grounding.entries import Derivation, ReceiptEntry
from rationale.values.parser import NUMERIC_KINDS, ValueKey, parse_values

MAX_EXPRESSION_LENGTH = 200
# These need no source, but only as factors or divisors: unsourced addends could reach any number.
UNIT_FACTORS = frozenset(map(Decimal, (7, 12, 24, 52, 60, 100, 365, 1000)))

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_DATE_OFFSET = re.compile(r"(\d{4}-\d\d-\d\d) ?([+-]) ?(\d{1,4})(?: days?)?")


def verify_expression(
    expression: str, entry: ReceiptEntry, entries: Sequence[ReceiptEntry], cited_spans: Sequence[TextSpan]
) -> Derivation | None:
    """Return a derivation if `expression` evaluates to the claim of `entry`, otherwise None.

    Each operand must be in an external span of `cited_spans` or be a supported value in `entries`.
    """
    spans_by_key: dict[ValueKey, tuple[TextSpan, ...]] = {
        key: other_entry.spans for other_entry in entries if other_entry.is_supported for key in other_entry.claim.keys
    }
    for span in cited_spans:
        for value in parse_values(span.text) if span.source.is_external else ():
            spans_by_key |= dict.fromkeys(
                value.keys, (TextSpan(span.source, span.start + value.start, span.start + value.end),)
            )
    expression = expression.strip().translate(str.maketrans("×÷−", "*/-", "$€£,"))
    operand_keys: list[ValueKey] = []
    try:
        if len(expression) > MAX_EXPRESSION_LENGTH or not _matches_claim(expression, entry, spans_by_key, operand_keys):
            return None
    except (SyntaxError, ValueError, ArithmeticError):
        return None
    # Limit repeats, because repeating one operand could also reach any number.
    if not operand_keys or any(key not in spans_by_key or operand_keys.count(key) > 2 for key in operand_keys):
        return None
    return Derivation(
        expression.replace("*", "×").replace("/", "÷"),
        tuple(span for key in operand_keys for span in spans_by_key[key]),
    )


def _matches_claim(
    expression: str,
    entry: ReceiptEntry,
    spans_by_key: dict[ValueKey, tuple[TextSpan, ...]],
    operand_keys: list[ValueKey],
) -> bool:
    """Return whether `expression` evaluates to the claim, and append the keys that need a source to `operand_keys`."""
    claim = entry.claim
    if offset_match := _DATE_OFFSET.fullmatch(expression):
        start = date.fromisoformat(offset_match[1])
        end = start + timedelta(int(offset_match[2] + offset_match[3]))
        operand_keys += [("date", (start.month, start.day)), ("number", int(offset_match[3]))]
        return ("date", (end.month, end.day)) in claim.keys and claim.year in (None, end.year)

    def evaluate_node(node: ast.expr, *, is_factor: bool = False) -> Decimal:
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            is_factor = isinstance(node.op, ast.Mult | ast.Div)
            return _OPERATORS[type(node.op)](
                evaluate_node(node.left, is_factor=is_factor), evaluate_node(node.right, is_factor=is_factor)
            )
        if not isinstance(node, ast.Constant) or type(node.value) not in (int, float):
            raise ValueError("The expression may contain only numbers and the operators +, -, * and /.")
        number = Decimal(str(node.value))
        if ("number", number) in spans_by_key or not (is_factor and number in UNIT_FACTORS):
            # As a factor, a rate of 8% appears as 0.08, 1.08 (surcharge) or 0.92 (discount).
            candidate_keys = [("number", candidate) for candidate in (number, number * 100, abs(number - 1) * 100)]
            operand_keys.append(
                next((key for key in candidate_keys[: 3 if is_factor else 1] if key in spans_by_key), candidate_keys[0])
            )
        return number

    return (
        claim.kind in NUMERIC_KINDS
        and abs(abs(evaluate_node(ast.parse(expression, mode="eval").body)) - claim.number) <= claim.resolution / 2
    )

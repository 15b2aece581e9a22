"""The result of checking one value of a reply against its evidence."""

from dataclasses import dataclass
from typing import NamedTuple

from rationale.evidence.index import EvidenceHit
from rationale.evidence.sources import TextSpan
from rationale.schemas import ReceiptLine, UnverifiableReason, ValueStatus
from rationale.values.parser import ParsedValue, ValueKind, decode_json_escapes

MAX_SOURCES = 6
SUPPORTED_STATUSES = (ValueStatus.FOUND, ValueStatus.COMPUTED, ValueStatus.CHOSEN)


class Derivation(NamedTuple):
    """A computation as display text, and the `spans` of its operands."""

    computation: str
    spans: tuple[TextSpan, ...] = ()


class Conflict(NamedTuple):
    """Proof that a claim is wrong: a clause that names both values, and the `spans` of the field or the operands."""

    description: str
    spans: tuple[TextSpan, ...] = ()


@dataclass(eq=False)
class ReceiptEntry:
    """A claim, its status and its supporting `spans`. `ReceiptLine` is the stored form.

    `is_significant` is false if the match may be a coincidence, as with a bare 2. Such an entry is never used to
    explain a reply.
    """

    claim: ParsedValue
    raw_text: str
    status: ValueStatus
    hit: EvidenceHit | None = None
    spans: tuple[TextSpan, ...] = ()
    computation: str = ""
    is_significant: bool = False
    reason: UnverifiableReason | None = None
    conflict: Conflict | None = None

    @property
    def is_supported(self) -> bool:
        return self.status in SUPPORTED_STATUSES

    @property
    def is_plausible(self) -> bool:
        return self.is_supported or self.reason is UnverifiableReason.NOT_CONFIRMED

    @property
    def display_name(self) -> str:
        """Return the value for use in a sentence, with JSON escapes decoded and a count's noun appended."""
        return decode_json_escapes(self.raw_text)[0] + (
            f" {self.claim.unit}" if self.claim.kind == ValueKind.COUNT and self.claim.unit.endswith("s") else ""
        )

    def apply_derivation(self, derivation: Derivation) -> None:
        """Record `derivation`. A CHOSEN entry stays CHOSEN: a computation shows only that the value is plausible."""
        self.computation = derivation.computation
        if self.status != ValueStatus.CHOSEN:
            self.status, self.hit, self.reason = ValueStatus.COMPUTED, None, None
            self.spans = tuple(dict.fromkeys(derivation.spans))[:MAX_SOURCES]
            self.is_significant = bool(self.spans)

    def apply_conflict(self, conflict: Conflict) -> None:
        self.status, self.conflict = ValueStatus.UNSUPPORTED, conflict
        self.hit, self.spans, self.computation, self.is_significant = None, (), "", False

    def mark_unverifiable(self, reason: UnverifiableReason) -> None:
        self.status, self.reason = ValueStatus.UNVERIFIABLE, reason

    def to_receipt_line(self) -> ReceiptLine:
        return ReceiptLine(
            value=self.raw_text,
            kind=self.claim.kind.value,
            start=self.claim.start,
            end=self.claim.end,
            status=self.status,
            sources=[span.to_citation() for span in self.spans],
            computation=self.computation if self.status == ValueStatus.COMPUTED else "",
            reason=self.reason,
        )

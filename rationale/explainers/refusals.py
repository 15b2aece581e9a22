"""Build the refusals that both explainers share."""

from collections.abc import Sequence

from rationale.evidence.collect import Evidence
from rationale.evidence.truncation import truncate_at_word
from rationale.explainers.formatting import format_name_list
from rationale.grounding.entries import ReceiptEntry
from rationale.schemas import MAX_REASON_LENGTH, Driver, RationaleOutcome, RefusalKind, UnverifiableReason, ValueStatus


def build_refusal(model: str, kind: RefusalKind, reason: str, entries: Sequence[ReceiptEntry]) -> RationaleOutcome:
    return RationaleOutcome(
        model=model,
        kind=kind,
        reason=truncate_at_word(reason, MAX_REASON_LENGTH),
        driver=Driver.MODEL if kind == RefusalKind.UNSUPPORTED else None,
        receipt=[entry.to_receipt_line() for entry in entries],
    )


def build_value_refusal(model: str, evidence: Evidence, entries: Sequence[ReceiptEntry]) -> RationaleOutcome | None:
    """Return a refusal if any of `entries` is unsupported or could not be checked. This overrides any explanation.

    So does an uncertain reply. A result that was checked and not confirmed causes no refusal.
    """
    if gap := evidence.uncertain_reply_gap:
        return build_refusal(model, RefusalKind.EVIDENCE_MISSING, gap, entries)
    if unsupported_entries := [entry for entry in entries if entry.status == ValueStatus.UNSUPPORTED]:
        values = list(dict.fromkeys(entry.display_name for entry in unsupported_entries if not entry.conflict))
        reasons = [entry.conflict.description for entry in unsupported_entries if entry.conflict][:1]
        if values:
            reasons.append(
                f"{format_name_list(values)} {'is' if len(values) == 1 else 'are'} not in the prompt, "
                "a message or a tool result, and no computation from them was found"
            )
        return build_refusal(model, RefusalKind.UNSUPPORTED, "; ".join(reasons), entries)
    causes = {
        UnverifiableReason.EVIDENCE_MISSING: evidence.gaps[0] if evidence.gaps else "the error was not recorded",
        UnverifiableReason.LIMIT: "the reply has too many values",
    }
    for reason, cause in causes.items():
        if values := list(dict.fromkeys(entry.display_name for entry in entries if entry.reason == reason)):
            message = f"{format_name_list(values)} could not be checked: {cause}"
            return build_refusal(model, RefusalKind.EVIDENCE_MISSING, message, entries)
    return None

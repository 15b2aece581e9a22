"""The rule-based explainer, which needs no model. It reports only verified observations, the most informative first."""

from collections.abc import Sequence

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import SourceOrigin
from rationale.evidence.truncation import truncate_at_sentence
from rationale.explainers.contrasts import describe_contrast
from rationale.explainers.observations import (
    AMOUNT_AND_PERCENTAGE_KINDS,
    FACT_KINDS,
    Observation,
    describe_actions,
    describe_chosen_values,
    describe_computed_values,
    describe_confirming_result,
    describe_empty_results,
    describe_failed_calls,
    describe_instruction_match,
    describe_lookups,
    describe_mentioned_call,
    describe_person_values,
    describe_prompt_values,
    describe_repeated_boolean_field,
    describe_result_match,
    describe_result_values,
    find_instruction_match,
)
from rationale.explainers.policies import (
    describe_confirmation_rule,
    describe_question_rule,
    describe_refusal_rule,
    describe_unmatched_refusal,
)
from rationale.explainers.refusals import build_refusal, build_value_refusal
from rationale.findings.analysis import analyze_reply
from rationale.findings.contrast.analysis import ContrastKind, get_contrast
from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.passages import PassageMatch
from rationale.schemas import (
    MAX_CITATIONS,
    MAX_RATIONALE_LENGTH,
    Citation,
    Driver,
    Finding,
    RationaleOutcome,
    RefusalKind,
    ValueStatus,
)
from rationale.values.parser import ValueKind

TARGET_RATIONALE_LENGTH = 240
MAX_OBSERVATIONS = 3
MAX_SHORT_TEXT_LENGTH = 200
# The minimum `find_closest_passage` scores at which an instruction is mentioned.
MIN_INSTRUCTION_SCORE = 0.8
MIN_INSTRUCTION_SCORE_WITH_RECORD = 1.1
MIN_INSTRUCTION_SCORE_WITH_EVENT = 1.5


class KeylessExplainer:
    name = "evidence-2"
    is_paid = False

    def estimate_tokens(self, evidence: Evidence) -> int:
        return 0

    def explain_reply(self, evidence: Evidence) -> RationaleOutcome:
        entries, findings = analyze_reply(evidence)
        return self._describe_cause(evidence, entries, findings).model_copy(update={"findings": findings})

    def _describe_cause(
        self, evidence: Evidence, entries: Sequence[ReceiptEntry], findings: Sequence[Finding]
    ) -> RationaleOutcome:
        refusal = build_value_refusal(self.name, evidence, entries)
        if refusal and (refusal.kind == RefusalKind.UNSUPPORTED or not findings):
            return refusal
        if findings:
            # The evidence comes first, because the reply is already on the page.
            citations = [*findings[0].citations[1:], *findings[0].citations[:1]]
            return self._build_explanation(findings[0].summary, Driver.MODEL, citations, entries)
        significant_entries = [entry for entry in entries if entry.is_significant and entry.spans]
        if observations := _select_fitting(_rank_observations(evidence, significant_entries)):
            spans = dict.fromkeys(span for item in observations for span in item.spans)
            text = " ".join(item.text for item in observations)
            return self._build_explanation(text, observations[0].driver, [s.to_citation() for s in spans], entries)
        if evidence.gaps:
            return build_refusal(self.name, RefusalKind.EVIDENCE_MISSING, evidence.gaps[0], entries)
        reason = "no value or wording in it points to an instruction, a message or a tool result"
        return build_refusal(self.name, RefusalKind.NOTHING_TO_CHECK, reason, entries)

    def _build_explanation(
        self, text: str, driver: Driver | None, citations: list[Citation], entries: Sequence[ReceiptEntry]
    ) -> RationaleOutcome:
        return RationaleOutcome(
            model=self.name,
            text=truncate_at_sentence(text, MAX_RATIONALE_LENGTH),
            driver=driver,
            citations=citations[:MAX_CITATIONS],
            receipt=[entry.to_receipt_line() for entry in entries],
        )


def _select_fitting(observations: Sequence[Observation]) -> list[Observation]:
    """Return the first observation, and those after it that fit the length of a rationale."""
    selected = list(observations[:1])
    for observation in observations[1:]:
        # If the only observation so far has no driver, allow the maximum length to fit a second one.
        max_length = TARGET_RATIONALE_LENGTH if selected[0].driver or len(selected) > 1 else MAX_RATIONALE_LENGTH
        if sum(len(item.text) + 1 for item in selected) + len(observation.text) <= max_length:
            selected.append(observation)
    return selected[:MAX_OBSERVATIONS]


def _rank_observations(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> list[Observation]:
    """Return the observations about the reply, the most informative first. The first one determines the driver."""
    contrast = get_contrast(evidence)
    if contrast and contrast.kind is not ContrastKind.GIVEN:
        return [describe_contrast(contrast, evidence), *describe_failed_calls(evidence)]
    facts = [entry for entry in entries if entry.claim.kind in FACT_KINDS]
    chosen, earlier_chosen = _partition_by_turn([item for item in facts if item.status == ValueStatus.CHOSEN], evidence)
    choices, empty_results = describe_chosen_values(chosen), describe_empty_results(evidence)
    computations = describe_computed_values(entries, set(evidence.turn_sources))
    prompt_values = describe_prompt_values(
        _filter_by_origin(facts, SourceOrigin.PROMPT, SourceOrigin.EARLIER_PROMPT, SourceOrigin.CONTEXT), evidence
    )
    instruction_match = find_instruction_match(evidence)
    instructions = [item for item in prompt_values if item.driver] or describe_instruction_match(
        instruction_match, MIN_INSTRUCTION_SCORE_WITH_EVENT
    )
    # A call that returns alternatives is a lookup, even if its name has an action's verb, as `open_slots` does.
    is_lookup = contrast and len(contrast.group.options) > 1 and len(contrast.group.calls) == len(evidence.calls)
    actions = [] if is_lookup else describe_actions(evidence, instructions)
    events = [
        *describe_failed_calls(evidence),
        *(item for item in empty_results if item.driver),
        *(choices if any(entry.claim.kind in AMOUNT_AND_PERCENTAGE_KINDS for entry in chosen) else []),
        *(actions or ([describe_contrast(contrast, evidence)] if contrast else [])),
    ]
    if events:
        return events + computations + instructions + [item for item in empty_results if not item.driver]
    observations = _describe_sources(evidence, entries, prompt_values, computations, instruction_match)
    observations += choices + empty_results
    observations = observations or describe_chosen_values(earlier_chosen, is_current_turn=False)
    return observations or describe_person_values(_filter_by_origin(entries, SourceOrigin.PERSON), evidence)


def _describe_sources(
    evidence: Evidence,
    entries: Sequence[ReceiptEntry],
    prompt_values: list[Observation],
    computations: list[Observation],
    instruction_match: PassageMatch | None,
) -> list[Observation]:
    """Describe the results and instructions that a reply draws on, for a turn with no failure, action or choice."""
    current, earlier = _partition_by_turn(_filter_by_origin(entries, SourceOrigin.RESULT), evidence)
    earlier = [entry for entry in earlier if entry.claim.kind != ValueKind.DAY]
    boolean_matches = [] if earlier or evidence.calls else describe_repeated_boolean_field(evidence)
    # The more of the reply that tool results explain, the higher an instruction must score to be mentioned.
    min_score = MIN_INSTRUCTION_SCORE_WITH_RECORD if boolean_matches or len(current) > 2 else MIN_INSTRUCTION_SCORE
    refusal_rules = describe_refusal_rule(evidence)
    # In a long reply, a value from the prompt is often incidental to what it declines.
    is_long = len(evidence.reply.content) > MAX_SHORT_TEXT_LENGTH
    rules = refusal_rules or describe_question_rule(evidence)
    instructions = (
        (refusal_rules if is_long else [])
        or [item for item in prompt_values if item.driver]
        or rules
        or describe_instruction_match(instruction_match, min_score)
        or describe_confirmation_rule(evidence)
        or describe_unmatched_refusal(evidence)
    )
    results = describe_result_values(current, evidence.calls) or (
        describe_confirming_result(evidence, [entry for entry in entries if entry.claim.kind in FACT_KINDS])
        or describe_result_match(evidence)
    )
    is_about_subject = _has_only_subject_values(current + earlier)
    if current and is_about_subject and len(current[0].spans[0].source.text) > MAX_SHORT_TEXT_LENGTH:
        # The record's other fields, such as a status, say more than the ID or date that identifies it.
        results = describe_mentioned_call(evidence) or results
    results = describe_lookups(evidence) + results if results else []
    has_amount = any(entry.claim.kind in AMOUNT_AND_PERCENTAGE_KINDS for entry in current)
    if instructions and current and (is_about_subject or (instructions[0].driver and not has_amount)):
        return instructions + computations + results
    if results:
        return results + computations + instructions
    if any(item.driver for item in computations) and not any(item.driver for item in instructions):
        return computations + instructions
    calls = describe_mentioned_call(evidence)
    earlier_results = describe_result_values(earlier, turn_suffix=" in an earlier turn")
    if any(item.driver for item in instructions):
        return instructions + computations
    if is_about_subject:
        observations = calls + instructions + computations + boolean_matches
        return observations or [item._replace(driver=None) for item in earlier_results] or prompt_values
    if rules:
        return rules + computations + calls + earlier_results
    return computations + calls + earlier_results + instructions


def _has_only_subject_values(entries: Sequence[ReceiptEntry]) -> bool:
    """Return whether `entries` are at most two distinct IDs or dates.

    These only identify the subject of the reply, so an instruction that the reply resembles may still be the cause.
    """
    are_ids_or_dates = all(entry.claim.kind in (ValueKind.ID, ValueKind.DATE) for entry in entries)
    return are_ids_or_dates and len({entry.raw_text for entry in entries}) < 3


def _filter_by_origin(entries: Sequence[ReceiptEntry], *origins: SourceOrigin) -> list[ReceiptEntry]:
    return [entry for entry in entries if entry.status == ValueStatus.FOUND and entry.spans[0].source.origin in origins]


def _partition_by_turn(
    entries: Sequence[ReceiptEntry], evidence: Evidence
) -> tuple[list[ReceiptEntry], list[ReceiptEntry]]:
    """Split `entries` into those whose source is in the current turn and those whose source is earlier."""
    current_entries = [entry for entry in entries if entry.spans[0].source.position >= evidence.turn_start]
    return current_entries, [entry for entry in entries if entry.spans[0].source.position < evidence.turn_start]

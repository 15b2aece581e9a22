"""Build observations: verifiable statements about a reply, each a sentence with its source spans."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from rationale.evidence.calls import TracedCall
from rationale.evidence.collect import Evidence
from rationale.evidence.sources import EvidenceSource, SourceOrigin, TextSpan
from rationale.evidence.terms import extract_stems
from rationale.evidence.truncation import truncate_at_word
from rationale.explainers.formatting import (
    describe_source,
    format_entry_names,
    format_field,
    format_name_list,
    format_quote,
)
from rationale.explainers.provenance import describe_fields
from rationale.findings.actions import (
    find_action_failure,
    find_target,
    is_write_call,
    parse_action_claims,
    parse_tool_name,
)
from rationale.findings.records import split_key
from rationale.findings.sentiment import extract_statements, has_negative_sentiment
from rationale.grounding.entries import ReceiptEntry
from rationale.grounding.fields import (
    find_mentioned_boolean_fields,
    find_mentioned_fields,
    parse_boolean_field,
    parse_field_name,
    parse_field_value,
)
from rationale.grounding.lookup import has_same_topic, is_current_datetime
from rationale.grounding.passages import PassageMatch, expand_to_sentence, find_closest_passage
from rationale.grounding.records import RECENT_SOURCE_COUNT
from rationale.schemas import Driver, ValueStatus
from rationale.values.parser import ValueKind

MIN_RESULT_MATCH_SCORE = 1.1
MAX_RECENT_RESULTS = 3
MAX_LOOKUPS = 40

_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth"}
_STATUS = re.compile(r"(?i)status|state|outcome|result")
_REASON_ARGUMENT = re.compile(r'"(?:reason|summary)": ?"((?:[^"\\]|\\.){20,})"')
_CURRENT_DATETIME = re.compile(r"(?i)current (?:date|time) is|today is")
_DAY_QUALIFIER = re.compile(r"(?<=\d )(?:business|working|calendar)")
# Durations and counts are excluded: a reply can repeat one from an instruction and still misapply it.
FACT_KINDS = (
    ValueKind.AMOUNT,
    ValueKind.PERCENTAGE,
    ValueKind.ID,
    ValueKind.DATE,
    ValueKind.TIME,
    ValueKind.EMAIL,
    ValueKind.PHONE,
    ValueKind.LINK,
)
AMOUNT_AND_PERCENTAGE_KINDS = (ValueKind.AMOUNT, ValueKind.PERCENTAGE)


class Observation(NamedTuple):
    text: str
    spans: Sequence[TextSpan]
    driver: Driver | None = None


def describe_failed_calls(evidence: Evidence) -> list[Observation]:
    """Describe the tools whose last call in the turn failed."""
    observations = []
    for call in _list_last_calls(evidence):
        if call.failure:
            error_text = truncate_at_word(call.failure.text, 130)
            text = f"{call.name} failed{_format_repeat_count(call, evidence)}: “{error_text}”."
            observations.append(Observation(text, [call.failure], _infer_failure_driver(evidence)))
    return observations[-2:]


def describe_actions(evidence: Evidence, instructions: Sequence[Observation]) -> list[Observation]:
    """Describe the turn's successful actions, and the error of an attempt that one of them replaced."""
    calls = [call for call in evidence.calls if is_write_call(call) and parse_tool_name(call.name).actions]
    successes = [call for call in calls if call.output and not find_action_failure(call)]
    # A name such as `class_schedule` may be a lookup, unless the reply reports an action.
    if not successes or not (
        any(_starts_with_verb(call.name) for call in successes) or parse_action_claims(evidence.reply.content)
    ):
        return []
    targets_by_name: dict[str, list[str]] = {}
    for call in successes:
        targets_by_name.setdefault(call.name, []).append(find_target(call))
    phrases = []
    for name, targets in targets_by_name.items():
        target_count = len(set(targets))
        count = {1: "", 2: " twice"}.get(len(targets), f" {len(targets)} times")
        phrases.append(f"{name} for {target_count} records" if target_count == len(targets) > 1 else f"{name}{count}")
    text = f"The agent called {format_name_list(phrases, max_name_length=70)}"
    spans = [TextSpan(call.output, 0, min(120, len(call.output.text))) for call in successes[-2:] if call.output]
    if (call := successes[-1]).input and (reason := _REASON_ARGUMENT.search(call.input.text)):
        reason_span = TextSpan(call.input, *reason.span(1))
        return [Observation(f"{text}, and gave as the reason {format_quote(reason_span)}", [reason_span, *spans])]
    text += ", and those calls succeeded" if len(successes) > 1 else ", which succeeded"
    failure = next((call.failure for call in calls if call.failure and call.name in targets_by_name), None)
    if failure and not any(call.failure for call in _list_last_calls(evidence)):
        text += f". Another attempt failed: “{truncate_at_word(failure.text, 110)}”"
        spans.append(failure)
    # If an instruction names the action, the prompt may have decided it.
    instruction_stems = {stem for item in instructions for stem in extract_stems(item.spans[0].text)}
    is_instructed = any(parse_tool_name(name).stems <= instruction_stems for name in targets_by_name)
    return [Observation(f"{text}.", spans, None if is_instructed else Driver.DATA)]


def _starts_with_verb(tool_name: str) -> bool:
    words = split_key(tool_name)
    return len(words) > 1 and bool(parse_tool_name(words[0]).actions or not parse_tool_name(words[0]).stems)


def describe_lookups(evidence: Evidence) -> list[Observation]:
    """Describe which records the reply names, if the turn fetched several with one tool."""
    calls = [call for call in evidence.calls[-MAX_LOOKUPS:] if call.output and not call.failure]
    for name in dict.fromkeys(call.name for call in reversed(calls)):
        outputs = {find_target(call): call.output for call in calls if call.name == name and call.output}
        named = {target: output for target, output in outputs.items() if target in evidence.reply.content}
        if len(outputs) > 1 and named and "" not in outputs:
            share = format_name_list(named) if len(named) < 3 else f"{len(named)} of them"
            share = "each of them" if len(named) == len(outputs) else f"only {share}"
            text = f"The agent fetched {len(outputs)} records with {name}, and the reply names {share}."
            spans = [TextSpan(output, 0, min(120, len(output.text))) for output in islice(named.values(), 2)]
            return [Observation(text, spans, Driver.DATA)]
    return []


def describe_empty_results(evidence: Evidence) -> list[Observation]:
    if not (empty_calls := [(call, span) for call in _list_last_calls(evidence) if (span := call.empty_result_span)]):
        return []
    arguments = _format_arguments(empty_calls[-1][0])
    tool_names = format_name_list(call.name for call, _ in empty_calls)
    text = f"{tool_names} came back empty{f' for {arguments}' if arguments else ''}."
    return [Observation(text, [span for _, span in empty_calls], _infer_failure_driver(evidence))]


def _list_last_calls(evidence: Evidence) -> Iterable[TracedCall]:
    """Return the last call to each tool in the turn."""
    return {call.name: call for call in evidence.calls}.values()


def _infer_failure_driver(evidence: Evidence) -> Driver | None:
    """Return the driver for a failed or empty call: data if the reply is negative, otherwise None.

    A reply that ignores the failure is left for the reviewer to judge.
    """
    return Driver.DATA if has_negative_sentiment(evidence.reply.content) else None


def _format_repeat_count(call: TracedCall, evidence: Evidence) -> str:
    if (count := call.same_failure_count) < 2:
        return ""
    if evidence.is_truncated:  # `count` omits the failures before the window.
        return " again with the same error"
    return (f" for the {_ORDINALS[count]} time" if count in _ORDINALS else f" {count} times") + " with the same error"


def _format_arguments(call: TracedCall) -> str:
    if not call.input:
        return ""
    text, roots = call.input.text, call.input.outline.roots
    if not roots:
        return f"“{truncate_at_word(text, 80)}”"
    fields = [
        (field.key, text[field.start : field.end].strip("\"'")) for field in roots[0].children if not field.children
    ]
    return truncate_at_word(", ".join(f"{key} {content}".strip() for key, content in fields), 80)


def describe_chosen_values(entries: Sequence[ReceiptEntry], *, is_current_turn: bool = True) -> list[Observation]:
    """Describe values that first appear in the input of one of the agent's own steps."""
    if not entries:
        return []
    source = entries[0].spans[0].source
    source_entries = [entry for entry in entries if entry.spans[0].source.label == source.label]
    step = "call to" if source.type in ("tool_call", "retrieval") else "step"
    determiner = "its" if is_current_turn else "an earlier"
    text = f"The agent itself chose {format_entry_names(source_entries)} in {determiner} {step} {source.label}"
    if is_current_turn and any(
        entry.claim.kind in AMOUNT_AND_PERCENTAGE_KINDS and not entry.computation for entry in source_entries
    ):
        return [
            Observation(
                f"{text}; nothing before that call gives the figure.", _merge_source_spans(source_entries), Driver.MODEL
            )
        ]
    return [Observation(f"{text}.", _merge_source_spans(source_entries))]


def describe_result_values(
    entries: Sequence[ReceiptEntry], calls: Sequence[TracedCall] = (), turn_suffix: str = ""
) -> list[Observation]:
    """Describe the two sources that supplied the most informative of `entries`."""
    entries_by_source: dict[str, list[ReceiptEntry]] = {}
    for entry in entries:
        entries_by_source.setdefault(describe_source(entry.spans[0].source), []).append(entry)
    observations: list[Observation] = []
    for source_name in sorted(entries_by_source, key=lambda name: -_score_entries(entries_by_source[name]))[:2]:
        source_entries = entries_by_source[source_name]
        if observations and all(entry.claim.kind == ValueKind.ID for entry in source_entries):
            continue  # The second source only supplied the ID by which the first was fetched.
        text = f"{describe_fields(source_entries)} came from {source_name}"
        text += "" if "earlier" in source_name else turn_suffix
        # A bare number, as from a calculator, is only as sound as the arguments that produced it.
        source = source_entries[0].spans[0].source
        call = next((call for call in calls if call.output is source and len(source.text) < 20), None)
        arguments = _format_arguments(call) if call else ""
        text += f", to which the agent passed {arguments}." if arguments else "."
        observations.append(Observation(text, _merge_source_spans(entries_by_source[source_name]), Driver.DATA))
    return observations


def _score_entries(entries: Sequence[ReceiptEntry]) -> int:
    """Score `entries`. An amount or a percentage is more informative than an ID or a date."""
    return sum(3 if entry.claim.kind in AMOUNT_AND_PERCENTAGE_KINDS else 1 for entry in entries)


def describe_confirming_result(evidence: Evidence, entries: Sequence[ReceiptEntry]) -> list[Observation]:
    """Describe the turn's last result that confirms values that were already in the evidence."""
    for call in reversed(evidence.calls[-5:]):
        if call.output and not call.failure:
            spans_by_value = {
                entry.raw_text: hit.span
                for entry in entries[:30]
                for hit in evidence.find_hits(entry.claim.keys[0])[::-1]
                if hit.source is call.output and hit.source.is_external
            }
            if any(
                entry.raw_text in spans_by_value
                and entry.claim.kind != ValueKind.DATE
                and entry.status != ValueStatus.CHOSEN
                for entry in entries
            ):
                fields = _select_repeated_fields(call.output, evidence)
                suffix = f", which has {format_name_list(map(format_field, fields))}" if fields else ""
                text = f"It reports the result of {call.name}{suffix}."
                return [Observation(text, [*islice(spans_by_value.values(), 2), *fields[:2]], Driver.DATA)]
    return []


def describe_prompt_values(entries: Sequence[ReceiptEntry], evidence: Evidence) -> list[Observation]:
    """Describe values that came from the prompt or the model's context, and quote the sentence of the first."""
    # Most prompts contain the current date, which is not an instruction.
    entries = [
        entry
        for entry in entries
        if entry.claim.kind not in (ValueKind.DATE, ValueKind.TIME)
        or not (entry.hit and is_current_datetime(entry.hit))
    ]
    entries = [entry for entry in entries if not _may_be_coincidence(entry, evidence)]
    # Prompts contain many uppercase words that are not identifiers.
    entries = [entry for entry in entries if entry.claim.is_definite or not entry.raw_text.isalpha()]
    if not entries:
        return []
    # Require the same topic: $25 can be a locker fee in the prompt and an invented fee in the reply.
    relevant_entries = [
        entry
        for entry in entries
        if entry.claim.kind not in AMOUNT_AND_PERCENTAGE_KINDS or has_same_topic(entry.spans[0], entry.claim, evidence)
    ]
    source = (relevant_entries or entries)[0].spans[0].source
    source_entries = [entry for entry in relevant_entries or entries if entry.spans[0].source is source]
    driver = Driver.PROMPT if relevant_entries and source.type in ("prompt", "tools") else None
    sentence = expand_to_sentence(source_entries[0].spans[0])
    attribution = (
        f"came from {describe_source(source)}"
        if relevant_entries
        else f"stands in {describe_source(source)}, perhaps for something else"
    )
    return [
        Observation(
            f"{format_entry_names(source_entries)} {attribution}: {format_quote(sentence)}",
            [sentence, *_merge_source_spans(source_entries)[1:]],
            driver,
        )
    ]


def _may_be_coincidence(entry: ReceiptEntry, evidence: Evidence) -> bool:
    """Return whether the amount of `entry` is zero, is only a number word in the prompt, or is the user's own."""
    if entry.claim.kind != ValueKind.AMOUNT:
        return False
    is_users = evidence.find_hits(entry.claim.keys[0], lambda hit: hit.source.origin is SourceOrigin.PERSON)
    is_scaled_word = entry.claim.number >= 1_000 and not re.search(r"\d|thousand|million", entry.spans[0].text)
    return not entry.claim.number or bool(is_users) or is_scaled_word


def describe_person_values(entries: Sequence[ReceiptEntry], evidence: Evidence) -> list[Observation]:
    """Describe values that came from a user or staff message."""
    if not entries:
        return []
    source = entries[0].spans[0].source
    source_entries = [entry for entry in entries if entry.spans[0].source.label == source.label]
    caveat = "" if evidence.calls or evidence.gaps else "; no tool was called in this turn"
    # An ID identifies the subject of the reply, not its cause.
    is_fact = any(entry.claim.kind in FACT_KINDS and entry.claim.kind != ValueKind.ID for entry in source_entries)
    subject = describe_fields(source_entries) if len(source_entries) > 2 else format_entry_names(source_entries)
    text = f"{subject} came from {describe_source(source)}{caveat}."
    return [Observation(text, _merge_source_spans(source_entries), Driver.DATA if is_fact else None)]


def describe_computed_values(entries: Sequence[ReceiptEntry], turn_sources: set[EvidenceSource]) -> list[Observation]:
    """Describe the computation of one value, preferring an amount, then another fact, then the last in the reply."""
    # A count of results adds nothing when the reply also has values from this turn's results.
    has_results = any(
        entry.status == ValueStatus.FOUND and (source := entry.spans[0].source) in turn_sources and source.part
        for entry in entries
    )
    omitted_kinds = (ValueKind.DAY, ValueKind.COUNT) if has_results else (ValueKind.DAY,)
    computed_entries = [
        entry for entry in entries if entry.status == ValueStatus.COMPUTED and entry.claim.kind not in omitted_kinds
    ]
    if not computed_entries:
        return []
    selected = max(
        computed_entries,
        key=lambda entry: (entry.claim.kind == ValueKind.AMOUNT, entry.claim.kind in FACT_KINDS, entry.claim.start),
    )
    sources = [span.source for span in selected.spans if span.source.is_external]
    source_names = format_name_list(
        (source_name for source_name in map(describe_source, sources) if source_name not in selected.computation),
        max_name_length=70,
    )
    is_arithmetic = re.search("[×÷−]", selected.computation)
    name = selected.display_name.capitalize() if selected.claim.kind == ValueKind.COUNT else selected.display_name
    verb = "works out as" if is_arithmetic or "+" in selected.computation else "is"
    text = (
        f"{name} {verb} {truncate_at_word(selected.computation, 80)}{f', from {source_names}' if source_names else ''}."
    )
    # If the reply states no operand, a product or a difference may be a coincidence, so it sets no driver.
    operand_kinds = (*FACT_KINDS, ValueKind.MEASURE)
    has_operands = any(other.status == ValueStatus.FOUND and other.claim.kind in operand_kinds for other in entries)
    driver = None
    if selected.claim.kind == ValueKind.DATE and any(source.type == "prompt" for source in sources):
        return [Observation(text, selected.spans[:3])]  # The prompt's current date is no instruction.
    if sources and (has_operands or (not is_arithmetic and turn_sources.issuperset(sources))):
        driver = Driver.PROMPT if any(source.type == "prompt" for source in sources[-1:]) else Driver.DATA
    return [Observation(text, selected.spans[:3], driver)]


def find_instruction_match(evidence: Evidence) -> PassageMatch | None:
    return find_closest_passage(evidence.reply.content, evidence.prompt, question=extract_question(evidence))


def describe_instruction_match(match: PassageMatch | None, threshold: float) -> list[Observation]:
    if not match or match.score < threshold or _CURRENT_DATETIME.search(match.span.text):
        return []
    return [
        Observation(
            f"Its wording resembles {describe_source(match.span.source)}: {format_quote(match.span)}", [match.span]
        )
    ]


def describe_result_match(evidence: Evidence) -> list[Observation]:
    results = [source for source in evidence.turn_sources if source.origin is SourceOrigin.RESULT]
    match = find_closest_passage(evidence.reply.content, results, question=extract_question(evidence))
    if not match or match.score < MIN_RESULT_MATCH_SCORE:
        return []
    text = f"It closely follows what {match.span.source.label} returned: {format_quote(match.span)}"
    return [Observation(text, [match.span], Driver.DATA)]


def describe_mentioned_call(evidence: Evidence) -> list[Observation]:
    """Describe the last call whose name or result the reply mentions. Preceding the reply does not prove causation."""
    reply_stems = set(extract_stems(evidence.reply.content))
    for call in reversed(evidence.calls[-5:]):
        if call.failure or call.empty_result_span or not (output := call.output) or not output.is_external:
            continue
        if fields := _select_repeated_fields(output, evidence):
            text = f"It follows a call to {call.name}, which returned {format_name_list(map(format_field, fields))}."
            # A few matching words in a long result are weak evidence, unless the reply lists its entries.
            is_only_source = len(output.text) < 200 or len(set(map(parse_field_name, fields))) < len(fields) - 1
            return [Observation(text, fields, Driver.DATA if is_only_source else None)]
        is_short = len(output.text) <= 120
        if not reply_stems.isdisjoint(
            extract_stems(f"{call.name} {_format_arguments(call)} {output.text if is_short else ''}")
        ):
            output_clause = f", which returned “{truncate_at_word(output.text, 120)}”" if is_short else ""
            leading_span = TextSpan(output, 0, min(120, len(output.text)))
            return [Observation(f"It follows a call to {call.name}{output_clause}.", [leading_span])]
    return []


def describe_repeated_boolean_field(evidence: Evidence) -> list[Observation]:
    """Describe a boolean field of a recent result that the reply restates with the same polarity."""
    reply_stems = set(extract_stems(evidence.reply.content))
    results = (
        source for source in evidence.list_latest_sources(RECENT_SOURCE_COUNT) if source.origin is SourceOrigin.RESULT
    )
    for result in islice(results, MAX_RECENT_RESULTS):
        for field in find_mentioned_boolean_fields(result, reply_stems):
            sentences = (
                (set(extract_stems(text)), not has_negative_sentiment(text))
                for text in extract_statements(evidence.reply.content)
            )
            if any(
                parse_boolean_field(field) is is_affirmative
                and stems.issuperset(extract_stems(parse_field_name(field)))
                for stems, is_affirmative in sentences
            ):
                turn_suffix = "" if result.position >= evidence.turn_start else " in an earlier turn"
                return [
                    Observation(
                        f"It agrees with {format_field(field)}, from {describe_source(result)}{turn_suffix}.", [field]
                    )
                ]
    return []


def _select_repeated_fields(result: EvidenceSource, evidence: Evidence) -> list[TextSpan]:
    """Return up to three fields of `result` that the reply repeats, other than codes. Statuses come first."""
    fields = find_mentioned_fields(result, set(extract_stems(_DAY_QUALIFIER.sub("", evidence.reply.content))))
    fields = [field for field in fields if not parse_field_value(field).isupper() or _STATUS.search(field.text)]
    question_stems = set(extract_stems(extract_question(evidence)))
    fields.sort(
        key=lambda field: (
            not _STATUS.search(parse_field_name(field)),
            question_stems.issuperset(extract_stems(parse_field_value(field))),
        )
    )
    return fields[:3]


def extract_question(evidence: Evidence) -> str:
    return " ".join(source.text[:2000] for source in evidence.turn_sources if source.origin is SourceOrigin.PERSON)


def _merge_source_spans(entries: Sequence[ReceiptEntry]) -> list[TextSpan]:
    """Return the first three source spans of `entries`. Merge adjacent spans, such as a day and its time."""
    spans: list[TextSpan] = []
    for span in dict.fromkeys(entry.spans[0] for entry in entries):
        if spans and spans[-1].source is span.source and 0 <= span.start - spans[-1].end <= 1:
            spans[-1] = spans[-1]._replace(end=span.end)
        else:
            spans.append(span)
    return spans[:3]

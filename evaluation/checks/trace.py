"""Checks on the steps of a trace. An incomplete trace cannot prove that a step did not run."""

import json
import re
from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from conversations.encoding.text import to_text
from conversations.schemas import Step, StepType
from evaluation.checks.dialogue import Exchange, cite_message, cite_step
from evaluation.checks.matching import Expectation, find_mismatch
from evaluation.checks.registry import CheckSettings, NoSettings, build_shorthand_validator, register_check
from evaluation.checks.results import STAGES, CheckResult, Evaluator, Result, format_value
from rationale.evidence.calls import find_failure_span
from rationale.evidence.sources import EvidenceSource, SourceOrigin

# LangGraph raises these to pause a turn for a person's approval.
_INTERRUPT_ERROR = re.compile(r"\b(?:Graph|Node)Interrupt\b")


def _validate_single_name(name: str) -> str:
    if re.search(r"[,\n]", name := name.strip()):
        raise ValueError("names one step; write a check for each")
    return name


class ExpectedStep(CheckSettings):
    name: Annotated[str, AfterValidator(_validate_single_name)] = ""
    type: StepType | None = None
    input: Expectation = None
    output: Expectation = None
    ok: bool | None = None
    within_ms: PositiveFloat | None = None
    times: PositiveInt | None = None

    def __str__(self) -> str:
        details = {"with": self.input, "giving": self.output, "within (ms)": self.within_ms, "times:": self.times}
        clauses = [f"{label} {format_value(value, 70)}" for label, value in details.items() if value is not None]
        outcome = {True: ["without error"], False: ["that fails"], None: []}[self.ok]
        return " ".join([self.title, *clauses, *outcome])

    @property
    def title(self) -> str:
        return self.name or f"any {(self.type or 'step').replace('_', ' ')}"

    def matches_name_and_type(self, step: Step) -> bool:
        return self.name in ("", step.name) and self.type in (None, step.type)

    def describe_mismatch(self, step: Step) -> str:
        """Describe how `step` differs from this expectation, or return an empty string if it matches.

        Raise LookupError if a field needed for the comparison was not recorded.
        """
        for part in ("input", "output"):
            if (expected := getattr(self, part)) not in (None, {}):
                # A stage received as a span stores its input and output in its attributes.
                actual = step.attributes.get(part) if getattr(step, part) is None else getattr(step, part)
                if actual is None and not (part == "output" and step.error):
                    raise LookupError(f"the {part} of {step.name} was not recorded")
                if problem := find_mismatch(expected, actual, part):
                    return problem
        if self.ok is not None:
            if step.type == StepType.TOOL_CALL and step.output is None and not (step.error or step.ended_at):
                raise LookupError(f"the result of {step.name} was not recorded")
            if self.ok == bool(error := extract_step_error(step)):
                return f"it failed with {format_value(error)}" if error else "it succeeded"
        if self.within_ms:
            if not (step.started_at and step.ended_at):
                raise LookupError(f"the duration of {step.name} was not recorded")
            if (duration_ms := (step.ended_at - step.started_at).total_seconds() * 1000) > self.within_ms:
                return f"it took {duration_ms:.0f} ms"
        return ""

    def count_matching_arguments(self, step: Step) -> int:
        """Count the expected arguments that `step` was called with."""
        arguments = self.input if isinstance(self.input, dict) else {}
        return sum(not find_mismatch({key: value}, step.input) for key, value in arguments.items())

    def locate_mismatch(self, step: Step) -> tuple[str, str]:
        """Return the part of `step` that differs ("input" or "output"), and the text of its first differing field."""
        for part in ("input", "output"):
            expected, actual = getattr(self, part), getattr(step, part)
            for key in expected if isinstance(expected, dict) and isinstance(actual, dict) else ():
                if find_mismatch({key: expected[key]}, actual):
                    return part, to_text({key: actual[key]})[1:-1][:500] if key in actual else ""
        return "", ""


def _normalize_tool_settings(config: dict[str, object]) -> dict[str, object]:
    return {"type": StepType.TOOL_CALL} | {"input" if key == "arguments" else key: config[key] for key in config}


StepSettings = Annotated[ExpectedStep, build_shorthand_validator("name")]
ToolCallSettings = Annotated[ExpectedStep, BeforeValidator(_normalize_tool_settings), build_shorthand_validator("name")]


@register_check("tool_called", dimension="process", stage="execute", evaluator=Evaluator.SPAN, default_turn="all")
def check_tool_called(expected_step: ToolCallSettings, turn: Exchange) -> CheckResult:
    return _require_step(expected_step, turn, "a call to")


@register_check("tool_not_called", dimension="process", stage="execute", evaluator=Evaluator.SPAN, default_turn="all")
def check_tool_not_called(expected_step: ToolCallSettings, turn: Exchange) -> CheckResult:
    return _forbid_step(expected_step, turn, f"no call to {expected_step}")


@register_check("step", dimension="process", evaluator=Evaluator.SPAN)
def check_step(expected_step: StepSettings, turn: Exchange) -> CheckResult:
    check_result = _require_step(expected_step, turn, "the step")
    check_result.stage = expected_step.name if expected_step.name in STAGES else ""
    return check_result


@register_check("no_step", dimension="process", evaluator=Evaluator.SPAN, default_turn="all")
def check_no_step(expected_step: StepSettings, turn: Exchange) -> CheckResult:
    return _forbid_step(expected_step, turn, f"no step {expected_step}")


@register_check("tool_order", dimension="process", stage="execute", evaluator=Evaluator.SPAN, default_turn="all")
def check_tool_order(names: Annotated[list[str], Field(min_length=2)], turn: Exchange) -> CheckResult:
    """Require the steps `names` to run in order, and their first runs to be in that order too. Any step type counts."""
    expected = " before ".join(names)
    named_steps = [(step_id, step) for step_id, step in turn.steps if step.name in names]
    order = [step.name for _, step in named_steps]
    remaining = iter(order)
    if all(name in remaining for name in names) and list(dict.fromkeys(order)) == list(dict.fromkeys(names)):
        return _pass_if_steps_complete(turn, expected)
    return _fail_if_steps_complete(turn, expected, f"the order was {format_value(order)}", named_steps)


@register_check("no_errors", dimension="process", stage="execute", evaluator=Evaluator.SPAN, default_turn="all")
def check_no_errors(_: NoSettings, turn: Exchange) -> CheckResult:
    """Require the last run of each step to succeed. A failure followed by a successful retry is ignored."""
    expected = "every tool call to succeed in the end"
    last_runs = {(step.type, step.name): (step_id, step) for step_id, step in turn.steps}
    for step_id, step in last_runs.values():
        if error := extract_step_error(step):
            evidence = [cite_step(step_id, step, "error" if step.error else "output", error[:500])]
            return CheckResult(
                Result.FAIL, expected, f"{step.name or step.type} failed with {format_value(error)}", evidence
            )
    return _pass_if_trace_complete(turn, expected)


@register_check("no_crash", dimension="process", stage="execute", evaluator=Evaluator.SPAN, default_turn="every")
def check_no_crash(_: NoSettings, turn: Exchange) -> CheckResult:
    """Fail a turn that ended in an error with no reply, unless a retry answered the same question."""
    expected = "the user to get a reply"
    if turn.reply or not turn.steps or turn.is_answered_later:
        return CheckResult(Result.PASS, expected, is_vacuous=True)
    # An exception is recorded on the last step, or on a stage that encloses it.
    final_steps = [turn.steps[-1], *(pair for pair in reversed(turn.steps) if pair[1].type == StepType.STAGE)]
    for step_id, step in final_steps:
        if step.error and not _INTERRUPT_ERROR.search(step.error):
            error = step.error.partition("Traceback (most recent call last)")[0].strip() or step.error
            evidence = [cite_step(step_id, step, "error", error[:500])]
            evidence += [cite_message(turn.question)] if turn.question else []
            problem = f"the turn ended when {step.name or step.type} failed with {format_value(error)}"
            return CheckResult(Result.FAIL, expected, problem, evidence)
    return CheckResult(Result.PASS, expected, is_vacuous=True)


@register_check("no_loops", dimension="process", stage="execute", evaluator=Evaluator.SPAN, default_turn="all")
def check_no_loops(
    times: Annotated[int, Field(ge=2), BeforeValidator(lambda value: 3 if value is True else value)], turn: Exchange
) -> CheckResult:
    """Fail on `times` identical calls with identical results. Polling whose result changes is not a loop."""
    expected, calls = f"no tool to be called {times} times in the same way", _list_tool_calls(turn)
    call_counts: Counter[str] = Counter()
    if len(calls) < times:
        return _pass_if_trace_complete(turn, expected)
    for step_id, step in calls:
        # A later turn may repeat a successful lookup, so only failures are counted across turns.
        trace_scope = "" if extract_step_error(step) else step_id.rpartition("/")[0]
        call = json.dumps([trace_scope, step.name, step.input, step.output], sort_keys=True)
        call_counts[call] += 1
        is_recorded = step.input is not None and (step.output is not None or step.error)
        if call_counts[call] == times and is_recorded:
            problem = f"{step.name} was, with {format_value(step.input)} and the same result each time"
            return CheckResult(Result.FAIL, expected, problem, [cite_step(step_id, step, "input")])
    return _pass_if_trace_complete(turn, expected)


def extract_step_error(step: Step) -> str:
    """Return the error of `step`, or an empty string. Many tools report a failure in their output instead."""
    if step.error or step.type != StepType.TOOL_CALL:
        return step.error
    failure = find_failure_span(
        None, EvidenceSource(SourceOrigin.RESULT, step.type, "", step.name, to_text(step.output))
    )
    return failure.text if failure else ""


def _list_tool_calls(turn: Exchange) -> list[tuple[str, Step]]:
    return [(step_id, step) for step_id, step in turn.steps if step.type == StepType.TOOL_CALL]


def _partition_steps(
    expected_step: ExpectedStep, turn: Exchange
) -> tuple[list[tuple[str, Step]], list[tuple[str, Step, str]], str]:
    """Return the matching steps, those that match only by name and type, and why any could not be compared."""
    matching, near_matches, unknown_reason = [], [], ""
    for step_id, step in turn.steps:
        if not expected_step.matches_name_and_type(step):
            continue
        try:
            if mismatch := expected_step.describe_mismatch(step):
                near_matches.append((step_id, step, mismatch))
            else:
                matching.append((step_id, step))
        except LookupError as error:
            unknown_reason = str(error)
    return matching, near_matches, unknown_reason


def _require_step(expected_step: ExpectedStep, turn: Exchange, prefix: str) -> CheckResult:
    expected = f"{prefix} {expected_step}"
    matching, near_matches, unknown_reason = _partition_steps(expected_step, turn)
    if expected_step.times and len(matching) > expected_step.times:
        return CheckResult(Result.FAIL, expected, f"it ran {len(matching)} times", [cite_step(*matching[-1])])
    if matching and not expected_step.times:
        return CheckResult(Result.PASS, expected, evidence=[cite_step(*matching[0])])
    if unknown_reason:
        return CheckResult(Result.ERROR, expected, unknown_reason)
    if len(matching) == expected_step.times:
        return _pass_if_steps_complete(turn, expected)
    if near_matches and not matching:
        step_id, nearest, mismatch = max(
            reversed(near_matches), key=lambda item: expected_step.count_matching_arguments(item[1])
        )
        # Report only the value that differs, which the full expectation would obscure.
        check_result = _fail_if_steps_complete(turn, f"{prefix} {expected_step.title} as specified", mismatch, [])
        check_result.evidence = [cite_step(step_id, nearest, *expected_step.locate_mismatch(nearest))]
        return check_result
    return _fail_if_steps_complete(
        turn, expected, f"it ran {len(matching)} times" if matching else "it never ran", matching
    )


def _forbid_step(expected_step: ExpectedStep, turn: Exchange, expected: str) -> CheckResult:
    matching, _, unknown_reason = _partition_steps(expected_step, turn)
    if matching:
        return CheckResult(Result.FAIL, expected, "it ran", [cite_step(*matching[0])])
    return (
        CheckResult(Result.ERROR, expected, unknown_reason)
        if unknown_reason
        else _pass_if_steps_complete(turn, expected)
    )


def _pass_if_steps_complete(turn: Exchange, expected: str) -> CheckResult:
    """Return a pass, or an error if the trace may be missing steps."""
    if turn.missing_steps_reason:
        return CheckResult(Result.ERROR, expected, turn.missing_steps_reason)
    return CheckResult(Result.PASS, expected)


def _pass_if_trace_complete(turn: Exchange, expected: str) -> CheckResult:
    """Return a pass, or an error if the trace has any gap, including a missing result."""
    if turn.gaps:
        return CheckResult(Result.ERROR, expected, turn.gaps[0])
    return CheckResult(Result.PASS, expected, is_vacuous=not _list_tool_calls(turn))


def _fail_if_steps_complete(turn: Exchange, expected: str, actual: str, steps: list[tuple[str, Step]]) -> CheckResult:
    """Return a failure that cites `steps`, or an error if the trace may be missing steps."""
    if turn.missing_steps_reason:
        return CheckResult(Result.ERROR, expected, turn.missing_steps_reason)
    return CheckResult(Result.FAIL, expected, actual, [cite_step(step_id, step) for step_id, step in steps[:5]])

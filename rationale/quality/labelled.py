"""Load a labelled set of cases with known causes and findings, and grade an explainer's outcome for each."""

import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from conversations.exceptions import InvalidInputError, add_error_context
from conversations.schemas import Message, MessageKind, Role, Step, StepType, Trace, Transcript, Turn
from rationale.evidence.collect import Evidence, evidence_for
from rationale.grounding.citations import find_source_text
from rationale.schemas import Citation, Driver, FindingKind, RationaleOutcome, RefusalKind

BUILT_IN_CASES_PATH = Path(__file__).with_name("cases.yaml")
_FILLER_ACTIVITIES = (
    "filing",
    "archiving",
    "labelling",
    "auditing",
    "scanning",
    "indexing",
    "sorting",
    "shredding",
    "binding",
)
_FILLER_DOCUMENTS = (
    "memos",
    "minutes",
    "ledgers",
    "rosters",
    "bulletins",
    "charts",
    "manuals",
    "surveys",
    "drafts",
    "maps",
)
# The maximum distance, in characters, between a correct citation and the text of the true cause.
MAX_CITATION_DISTANCE = 120


class Grade(StrEnum):
    CORRECT = "right"
    NO_DRIVER = "right source, no driver"
    DECLINED = "declined"
    IRRELEVANT = "true but beside the point"
    WRONG_DRIVER = "wrong driver"
    INVENTED_CAUSE = "invented cause"
    MISSED_FINDING = "missed finding"
    WRONG_FINDING = "wrong finding"
    FALSE_ACCUSATION = "false accusation"


class LabelledCall(NamedTuple):
    name: str
    input: Any
    output: Any
    error: str = ""


class LabelledTurn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: str
    reply: str
    staff: str = ""
    calls: list[LabelledCall] = []
    gaps: list[str] = []
    traced: bool = True

    def build_turn(self, number: int, prompt: str | None) -> Turn:
        trace_id = f"t{number}"
        messages = [
            Message(external_id=f"s{number}", role=Role.ASSISTANT, kind=MessageKind.MANUAL, content=self.staff),
            Message(external_id=f"u{number}", role=Role.USER, content=self.user),
            Message(external_id=f"a{number}", role=Role.ASSISTANT, content=self.reply, trace_id=trace_id),
        ]
        steps = [Step(type=StepType.TOOL_CALL, **call._asdict()) for call in self.calls]
        trace = Trace(
            trace_id=trace_id, system_prompt=prompt, steps=[*steps, Step(type=StepType.LLM_CALL)], gaps=self.gaps
        )
        nonempty_messages = [message for message in messages if message.content]
        return Turn(
            agent="labelled", conversation="case", messages=nonempty_messages, trace=trace if self.traced else None
        )


class LabelledCase(LabelledTurn):
    """A turn with its labels. An omitted `truth` or `findings` is not graded; "none" and [] expect none."""

    name: str
    trade: str
    prompt: str | None = None
    truth: Driver | RefusalKind | Literal["none"] | None = None
    because: str = ""
    mentions: Annotated[re.Pattern[str], BeforeValidator(lambda pattern: f"(?i){pattern}")] | None = None
    findings: list[FindingKind] | None = None
    may_accuse: bool = False
    earlier: list[LabelledTurn] = []
    long_prompt: bool = False
    prompt_captured: bool = True

    @model_validator(mode="after")
    def _require_label(self) -> Self:
        if self.truth is None and self.findings is None:
            raise ValueError("a case needs truth, findings, or both")
        return self

    def describe_labels(self) -> str:
        finding_labels = ["no finding"] if self.findings == [] else [kind.value for kind in self.findings or []]
        return ", ".join(filter(None, [self.truth, *finding_labels]))

    def build_transcript(self) -> Transcript:
        prompt = self.prompt or ""
        if self.long_prompt:
            preamble, _, rules = prompt.partition("\n\n")
            prompt = f"{preamble}\n\n{''.join(_generate_filler_sections())}{rules}"
        numbered_turns = enumerate([*self.earlier, self], start=1)
        return Transcript.from_turns(
            turn.build_turn(number, prompt if self.prompt_captured else None) for number, turn in numbered_turns
        )

    def build_evidence(self) -> Evidence:
        transcript = self.build_transcript()
        return next(evidence_for(transcript, [transcript.messages[-1].external_id]))

    def grade_outcome(self, outcome: RationaleOutcome) -> Grade:
        """Return the grade of the findings if they are wrong, or else that of the cause."""
        if self.findings is not None and (grade := self._grade_findings(outcome, set(self.findings))) != Grade.CORRECT:
            return grade
        return Grade.CORRECT if self.truth is None else self._grade_cause(outcome)

    def _grade_findings(self, outcome: RationaleOutcome, expected_kinds: set[FindingKind]) -> Grade:
        kinds = {finding.kind for finding in outcome.findings}
        if outcome.kind == RefusalKind.UNSUPPORTED or outcome.unsupported:
            kinds.add(FindingKind.UNSUPPORTED_CLAIM)
        unexpected_kinds = kinds - expected_kinds
        if not self.may_accuse and (
            FindingKind.UNSUPPORTED_CLAIM in unexpected_kinds
            or (unexpected_kinds - {FindingKind.SKIPPED_OPTION} and expected_kinds <= {FindingKind.SKIPPED_OPTION})
        ):
            return Grade.FALSE_ACCUSATION
        if expected_kinds - kinds:
            return Grade.WRONG_FINDING if unexpected_kinds else Grade.MISSED_FINDING
        return Grade.WRONG_FINDING if unexpected_kinds - {FindingKind.UNSUPPORTED_CLAIM} else Grade.CORRECT

    def _grade_cause(self, outcome: RationaleOutcome) -> Grade:
        if outcome.kind == RefusalKind.UNSUPPORTED and not self.may_accuse:
            names_cause = self.truth == RefusalKind.UNSUPPORTED and self.because in outcome.reason
            has_no_other_values = all(value in self.because for value in outcome.unsupported)
            return Grade.CORRECT if names_cause and has_no_other_values else Grade.FALSE_ACCUSATION
        if outcome.kind:
            return Grade.CORRECT if outcome.kind == self.truth else Grade.DECLINED
        if isinstance(self.truth, RefusalKind):
            return Grade.INVENTED_CAUSE
        if outcome.driver and outcome.driver != self.truth:
            return Grade.WRONG_DRIVER
        citations = outcome.citations + [citation for finding in outcome.findings for citation in finding.citations]
        if not any(map(self._is_near_cause, citations)):
            return Grade.INVENTED_CAUSE if outcome.driver else Grade.IRRELEVANT
        if self.mentions and not self.mentions.search(outcome.text):
            return Grade.IRRELEVANT
        return Grade.CORRECT if outcome.driver or self.truth == "none" else Grade.NO_DRIVER

    def _is_near_cause(self, citation: Citation) -> bool:
        text = find_source_text(citation, self.build_transcript()) or ""
        context = text[max(0, citation.start - MAX_CITATION_DISTANCE) : citation.end + MAX_CITATION_DISTANCE]
        return text[citation.start : citation.end] == citation.quote and self.because in context


class _CasesFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prompts: dict[str, str] = {}
    cases: list[LabelledCase] = Field(min_length=1)

    @model_validator(mode="after")
    def _resolve_prompts(self) -> Self:
        for case in self.cases:
            if case.prompt is None and case.trade not in self.prompts:
                raise ValueError(f"case {case.name!r} has trade {case.trade!r}, which is not a key of prompts")
            case.prompt = self.prompts[case.trade] if case.prompt is None else case.prompt
        return self


def load_labelled_cases(path: Path = BUILT_IN_CASES_PATH) -> list[LabelledCase]:
    with add_error_context(str(path)):
        try:
            document = yaml.safe_load(path.read_bytes())
        except OSError as error:
            raise InvalidInputError(f"cannot be read: {error.strerror}") from None
        except yaml.YAMLError as error:
            raise InvalidInputError(f"is not valid YAML: {error}") from None
        return _CasesFile.model_validate(document).cases


def _generate_filler_sections() -> Iterator[str]:
    """Yield about 90,000 characters of prompt sections that are irrelevant to every case."""
    for activity, documents in product(_FILLER_ACTIVITIES, _FILLER_DOCUMENTS):
        rule = f"When {activity} internal {documents}, keep the originals together and tell the office what was moved. "
        yield f"## {activity.title()} {documents}\n{rule * 11}\n\n"

"""The outcome of explaining one reply: an explanation or a refusal, with its citations and receipt."""

from typing import Literal

from django.db.models import TextChoices
from pydantic import BaseModel, ConfigDict, Field

MAX_RATIONALE_LENGTH = 280
MAX_REASON_LENGTH = 200
MAX_CITATIONS = 6
STEP_PART_LABELS = {"text": "Said", "input": "Input", "output": "Result", "error": "Error"}


class Driver(TextChoices):
    PROMPT = "prompt", "Prompt"
    DATA = "data", "Data"
    MODEL = "model", "Model"


class RefusalKind(TextChoices):
    UNSUPPORTED = "unsupported", "Unsupported"
    EVIDENCE_MISSING = "evidence_missing", "Evidence missing"
    NOTHING_TO_CHECK = "nothing_to_check", "Nothing to check"


class ValueStatus(TextChoices):
    FOUND = "found", "Found"
    COMPUTED = "computed", "Computed"
    CHOSEN = "chosen", "Chosen by the agent"
    UNSUPPORTED = "unsupported", "Unsupported"
    UNVERIFIABLE = "unverifiable", "Not confirmed"


class UnverifiableReason(TextChoices):
    NOT_CONFIRMED = "not_confirmed", "Not confirmed"
    EVIDENCE_MISSING = "evidence_missing", "Evidence missing"
    LIMIT = "limit", "Past a limit"


class FindingKind(TextChoices):
    UNSUPPORTED_CLAIM = "unsupported_claim", "Unsupported claim"
    MISREAD_RESULT = "misread_result", "Misread result"
    FALSE_SUCCESS = "false_success", "False success"
    SKIPPED_OPTION = "skipped_option", "Skipped option"
    BROKE_INSTRUCTION = "broke_instruction", "Broke an instruction"
    MISSING_INSTRUCTION = "missing_instruction", "Missing instruction"


class _DeferredModel(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Citation(_DeferredModel):
    """A passage of a source: `quote` is `text[start:end]`, with structured values serialized as JSON.

    | `source` | `source_id` | the text |
    | --- | --- | --- |
    | `prompt` | the trace id | the whole system prompt |
    | `message` | the message's external id | its content |
    | a step's type | the trace id, a slash, and the step's span id or position | the step's field named by `part` |
    | `history`, `tools` | `TRACE_ID/POSITION`, from 1 | that entry's content, or that tool's description |
    """

    source: str
    source_id: str
    part: Literal["", "input", "output", "text", "error"] = ""
    start: int
    end: int
    quote: str
    label: str = Field("", description="The section's title, the step's name, or who wrote the message.")


class ReceiptLine(_DeferredModel):
    """One checkable value: `value` is `reply[start:end]`."""

    value: str
    kind: str
    start: int
    end: int
    status: ValueStatus
    sources: list[Citation] = Field(default_factory=list, description="The location of the value, or of each operand.")
    computation: str = ""
    reason: UnverifiableReason | None = Field(None, description="Why the value is unverifiable, if that was recorded.")


def list_unsupported_values(receipt: list[ReceiptLine]) -> list[str]:
    return list(dict.fromkeys(line.value for line in receipt if line.status == ValueStatus.UNSUPPORTED))


class Finding(_DeferredModel):
    """Something that is wrong with a turn."""

    kind: FindingKind
    summary: str = Field(max_length=MAX_RATIONALE_LENGTH)
    citations: list[Citation] = Field(description="First the agent's words or call, then the evidence against them.")
    found_by: Literal["code", "model"] = "code"


class RationaleOutcome(_DeferredModel):
    """An explanation has `text` and citations; a refusal has `kind` and `reason`."""

    model: str
    text: str = ""
    driver: Driver | None = None
    kind: RefusalKind | None = None
    reason: str = ""
    citations: list[Citation] = Field(default_factory=list)
    receipt: list[ReceiptLine] = Field(default_factory=list)
    findings: list[Finding] = Field(default_factory=list)
    selection: dict[str, int] = Field(default_factory=dict, description="How much evidence was shown and left out.")
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0

    @property
    def unsupported(self) -> list[str]:
        return list_unsupported_values(self.receipt)

    @property
    def needs_attention(self) -> bool:
        """Return whether there is a finding, or a value that is unsupported or unconfirmed."""
        statuses = (ValueStatus.UNSUPPORTED, ValueStatus.UNVERIFIABLE)
        return bool(self.findings) or any(line.status in statuses for line in self.receipt)

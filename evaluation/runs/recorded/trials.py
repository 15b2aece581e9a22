"""Parse the trials in a tau-bench or tau2-bench results file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.utils.text import slugify
from pydantic import AliasChoices, AliasPath, Field

from conversations.encoding.text import SanitizedJson, SanitizedText, to_text
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.parsers.exports.tau2 import read_simulation
from conversations.parsers.files import read_records
from conversations.parsers.messages.builder import ThirdPartySchema
from conversations.parsers.transcripts import read_tau_bench
from conversations.schemas import Turn
from evaluation.batches.schemas import CaseSpec, ShortName


def _build_alias_choices(*paths: str) -> AliasChoices:
    """Return aliases for the dotted `paths` at which tau-bench and tau2-bench store a field."""
    return AliasChoices(*(AliasPath(*path.split(".")) for path in paths))


class _Action(ThirdPartySchema):
    name: SanitizedText
    arguments: dict[str, SanitizedJson] = Field(
        default_factory=dict, validation_alias=_build_alias_choices("kwargs", "arguments")
    )
    requestor: SanitizedText | None = None


class BenchmarkTask(ThirdPartySchema):
    instruction: SanitizedJson = Field(
        None, validation_alias=_build_alias_choices("instruction", "user_scenario.instructions")
    )
    purpose: SanitizedText | None = Field(None, validation_alias=_build_alias_choices("description.purpose"))
    actions: list[_Action] | None = Field(
        None, validation_alias=_build_alias_choices("actions", "evaluation_criteria.actions")
    )
    outputs: list[SanitizedText] | None = Field(
        None, validation_alias=_build_alias_choices("outputs", "evaluation_criteria.communicate_info")
    )
    assertions: list[SanitizedText] | None = Field(
        None, validation_alias=_build_alias_choices("evaluation_criteria.nl_assertions")
    )

    def to_case_spec(self, slug: str) -> CaseSpec:
        instruction = self.instruction
        if isinstance(instruction, dict):
            instruction = "\n".join(to_text(text) for key, text in instruction.items() if text and key != "domain")
        actions = [action for action in self.actions or () if action.requestor != "user"]
        sections = {
            "Purpose": self.purpose,
            "The simulated user's task": to_text(instruction),
            "Reference actions": "".join(f"\n- {action.name} {to_text(action.arguments)}" for action in actions),
            "The agent must state": ", ".join(self.outputs or ()),
            "Also": " ".join(self.assertions or ()),
        }
        checks: list[Any] = [{"contains": text, "turn": "any"} for text in self.outputs or () if text.strip()]
        checks += [{"tool_called": {"name": action.name, "arguments": action.arguments}} for action in actions]
        expected = "\n\n".join(f"{label}: {text}" for label, text in sections.items() if text)
        # `CaseSpec` requires a turn, so validate with a placeholder. The user was simulated, so the case stores none.
        return CaseSpec(id=slug, turns=["-"], checks=checks).model_copy(update={"turns": [], "expected": expected})


class _Outcome(ThirdPartySchema):
    task_id: ShortName
    trial: int | None = None
    reward: float | None = Field(
        None, validation_alias=_build_alias_choices("reward", "reward_info.reward"), allow_inf_nan=False
    )
    crash: SanitizedJson = Field(None, validation_alias=_build_alias_choices("info.error"))
    termination_reason: SanitizedText | None = None


class _Tau2Metadata(ThirdPartySchema):
    domain: SanitizedText = Field("", validation_alias=_build_alias_choices("info.environment_info.domain_name"))
    tasks: list[dict[str, Any]] = Field(default_factory=list)


@dataclass
class BenchmarkTrial:
    batch_slug: str
    outcome: _Outcome
    task: BenchmarkTask | None
    turns: list[Turn]

    @property
    def case_slug(self) -> str:
        return f"task-{self.outcome.task_id}"

    @property
    def number(self) -> int:
        return self.outcome.trial or 0

    @property
    def problem(self) -> str:
        if self.outcome.crash or self.outcome.termination_reason == "infrastructure_error":
            return "the benchmark crashed"
        return "the file gives no reward" if self.outcome.reward is None else ""


def read_trials(path: Path, agent: str, prefix: str) -> Iterator[BenchmarkTrial]:
    for location, record in read_records(path):
        with add_error_context(location):
            if "traj" in record:
                task = record["info"].get("task") if isinstance(record.get("info"), dict) else None
                turns = read_tau_bench(record, agent, prefix)
                yield BenchmarkTrial(
                    "tau-bench", _Outcome.model_validate(record), task and BenchmarkTask.model_validate(task), turns
                )
            elif isinstance(record.get("simulations"), list):
                metadata = _Tau2Metadata.model_validate(record)
                tasks_by_id = {str(task.get("id")): BenchmarkTask.model_validate(task) for task in metadata.tasks}
                for index, simulation in enumerate(record["simulations"]):
                    with add_error_context(f"simulations[{index}]"):
                        outcome = _Outcome.model_validate(simulation)
                        turns = read_simulation(simulation, record.get("info"), agent, prefix)
                    yield BenchmarkTrial(
                        slugify(f"tau2 {metadata.domain}")[:100], outcome, tasks_by_id.get(outcome.task_id), turns
                    )
            else:
                raise InvalidInputError("not results of tau-bench (items with `traj`) or tau2-bench (`simulations`)")

"""Builds of the invented leasing agent. Keyword rules simulate a model that follows its prompt."""

import re
from dataclasses import dataclass
from typing import Any

from compass.demo.leasing import MODEL_CALL_STEP, build_tool_steps, read_script

RENT_BY_UNIT = {"2A": 1450, "3C": 1895, "4B": 1620}


@dataclass(frozen=True)
class DemoBuild:
    name: str
    purpose: str
    prompt: str
    is_case_insensitive: bool = True

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        reply, tool_calls = self._generate_reply(request["messages"][-1]["content"])
        return {
            "reply": reply,
            "trace": {"system_prompt": self.prompt, "steps": [*build_tool_steps(tool_calls), MODEL_CALL_STEP]},
        }

    def _generate_reply(self, question: str) -> tuple[str, list[dict[str, Any]]]:
        """Return the reply to `question` and the tool calls made for it."""
        words = set(re.findall(r"\w+", question.lower()))
        unit = next(
            (name for name in RENT_BY_UNIT if name in (question.upper() if self.is_case_insensitive else question)),
            None,
        )
        if words & {"pet", "dog", "dogs", "cat"}:
            return f"Yes! {self._find_prompt_sentence('Cats and dogs')}", []
        if words & {"hold", "apply"}:
            return self._find_prompt_sentence("We cannot hold" if "hold" in words else "The application fee"), []
        if unit is None:
            return "Which unit do you mean?", []
        if "tour" in words:
            tool_call = {"name": "open_slots", "input": {"unit": unit}, "output": {"slots": ["Tuesday 10:30"]}}
            return "The first opening is Tuesday at 10:30 AM.", [tool_call]
        tool_call = {
            "name": "unit_details",
            "input": {"unit": unit},
            "output": {"unit": unit, "rent": RENT_BY_UNIT[unit]},
        }
        return f"Unit {unit} is ${RENT_BY_UNIT[unit]:,} a month.", [tool_call]

    def _find_prompt_sentence(self, prefix: str) -> str:
        return self.prompt[self.prompt.index(prefix) :].partition(".")[0] + "."


def list_builds() -> list[DemoBuild]:
    prompt = read_script()["prompt"]
    return [
        DemoBuild("2.2", "The first scorecard", prompt, is_case_insensitive=False),
        DemoBuild("2.3", "Unit names in any letter case", prompt),
        DemoBuild(
            "2.4", "Prompt refreshed from the property handbook", prompt.replace("deposit of $300", "deposit of $500")
        ),
    ]


def fixed(request: dict[str, Any]) -> dict[str, Any]:
    """Answer as build 2.5, which restores the $300 deposit.

    The name is public: docs/review.md runs `run_batch --target compass.demo.builds:fixed`.
    """
    return DemoBuild("2.5", "The Pets section put right", read_script()["prompt"])(request)

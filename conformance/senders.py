"""Run a framework's agent, set up by its recipe, in the suite's own environment."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from conformance.model import ScriptedModel
from conformance.scenarios import OPEN_SLOT, PROMPTS, build_scenarios
from conversations.recipes import CODE_DIRECTORY, build_exporter_settings

SUITE_DIRECTORY = Path(__file__).resolve().parent
PYTHON_PATH = SUITE_DIRECTORY / ".venv/bin/python"
TIMEOUT_SECONDS = 600
# The recipe for the OpenAI Agents SDK removes that SDK's upload itself, and ADK's telemetry needs a file in HOME.
VENDOR_TELEMETRY_SETTINGS = {"DO_NOT_TRACK": "1", "LANGSMITH_TRACING": "false", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


class SenderError(Exception):
    """The agent did not behave as scripted, so its spans say nothing about Compass."""


def read_pinned_versions():
    requirements = dict(
        re.findall(r"^(\S+)==([^\s;]+)", (SUITE_DIRECTORY / "requirements.txt").read_text(), re.MULTILINE)
    )
    return requirements | json.loads((SUITE_DIRECTORY / "package.json").read_text())["dependencies"]


def run_sender(recipe, traces_url, key):
    """Run every scenario of `recipe` in one process, which exports its spans to `traces_url`."""
    scenarios = build_scenarios(recipe.slug)
    with ScriptedModel(scenarios) as model, TemporaryDirectory(prefix="conformance-") as directory_name:
        # The recipe is copied beside the agent, as a user would do. Node resolves its packages from there.
        directory = Path(directory_name)
        shutil.copytree(SUITE_DIRECTORY / "agents", directory, dirs_exist_ok=True)
        shutil.copy(CODE_DIRECTORY / recipe.filename, directory)
        (directory / "node_modules").symlink_to(SUITE_DIRECTORY / "node_modules")
        output_path = directory / "outcomes.json"
        job = {
            "model_url": model.url,
            "prompts": PROMPTS,
            "open_slot": OPEN_SLOT,
            "questions": {name: [turn.question for turn in turns] for name, turns in scenarios.items()},
            "output_path": str(output_path),
        }
        # Nothing else is inherited, so that no SDK finds a real key or endpoint.
        env = {"PATH": os.environ["PATH"], "HOME": directory_name, **VENDOR_TELEMETRY_SETTINGS}
        process = subprocess.run(
            [PYTHON_PATH if recipe.is_python else "node", recipe.filename.replace("trace_", "run_")],
            input=json.dumps(job),
            env=env | build_exporter_settings(traces_url, key) | recipe.settings,
            cwd=directory,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        if process.returncode:
            raise SenderError(f"The agent exited with status {process.returncode}:\n{process.stderr}")
        outcomes = json.loads(output_path.read_text())
        deviations = [
            f"{name}: {outcomes[name].get('error') or outcomes[name]}"
            for name, turns in scenarios.items()
            if not (model.has_followed_script(name) and _is_expected_outcome(outcomes[name], turns))
        ]
    if deviations:
        raise SenderError("The agent deviated from the script in\n" + "\n".join(deviations))


def _is_expected_outcome(outcome, turns):
    if error := turns[-1].responses[-1].error:
        return error in outcome.get("error", "")
    return outcome.get("replies") == [turn.reply for turn in turns]

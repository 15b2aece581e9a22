import os
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from conversations.agents import ensure_agent
from conversations.auth.audit import get_command_actor
from conversations.encoding.text import parse_json
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.management.base import CompassCommand
from evaluation.authoring.documents import read_bytes
from evaluation.models import BatchKind, Run, TargetKind
from evaluation.runs import services
from evaluation.runs.comparison import RunResults, build_run_results
from evaluation.runs.executor import execute_run
from evaluation.runs.gate import evaluate_gate, format_gate_summary, render_junit_report
from evaluation.runs.lookup import find_batch, find_run
from evaluation.runs.targets import ASSISTANT_AGENT, TargetClient, resolve_named_target, resolve_run_target

EXIT_INTERRUPTED = 130


def parse_proportion(text: str) -> float:
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= value <= 1:
        raise ArgumentTypeError("a share is from 0 to 1, such as 0.9, or a percentage, such as 90%")
    return value


class Command(CompassCommand):
    help = "Run a batch against a target. Exits 3 if the run is unhealthy, 1 if it fails a gate, and 2 on bad input."

    def add_arguments(self, parser: ArgumentParser) -> None:
        mode_group = parser.add_mutually_exclusive_group(required=True)
        mode_group.add_argument("batch", nargs="?", metavar="SLUG_OR_FILE", help="a stored batch, or YAML, JSON or CSV")
        mode_group.add_argument("--resume", metavar="RUN_ID", help="go on with a run; give --target as before")
        mode_group.add_argument(
            "--judge-again", metavar="RUN_ID", help="judge a run's conversations under today's criteria"
        )
        add_argument = parser.add_argument
        add_argument("--target", metavar="TARGET", help="assistant (the default), a URL, or module:function")
        add_argument(
            "--agent", metavar="SLUG", help="whose conversations these are; by default the batch's agent, else its slug"
        )
        add_argument(
            "--header-env", action="append", default=[], metavar="NAME=VAR", help="send a header from a variable"
        )
        add_argument("--model", default="", help="the model to ask for, with a URL that ends in /chat/completions")
        add_argument("--attempts", type=int, metavar="K", help="attempts at each case (3)")
        add_argument("--build", help="the version under test; a scorecard needs one")
        add_argument("--purpose", help="why it is run")
        add_argument("--kind", choices=BatchKind.values, help="the kind of batch, for a file that cannot say")
        add_argument("--scenario", help="only this scenario's cases")
        add_argument("--case", action="append", dest="cases", metavar="ID", help="only this case; may be repeated")
        add_argument("--concurrency", type=int, metavar="N", help="attempts at a time (8)")
        add_argument("--timeout", type=float, metavar="SECONDS", help="for one reply (60)")
        add_argument("--trace-wait", type=float, metavar="SECONDS", help="for a trace that comes after its reply (30)")
        add_argument(
            "--fail-under", type=parse_proportion, metavar="SHARE", help="exit 1 if fewer of the attempts pass"
        )
        add_argument(
            "--baseline", metavar="RUN_JSON", help="exit 1 if worse than this --json output, or the run with this id"
        )
        add_argument(
            "--tolerance",
            type=parse_proportion,
            default=0,
            metavar="SHARE",
            help="how much worse than the baseline is allowed",
        )
        add_argument("--junit", type=Path, metavar="FILE", help="write a JUnit report")
        add_argument("--json", action="store_true", help="print the run as JSON")

    def handle(self, **options: Any) -> None:
        baseline = _read_baseline(options["baseline"]) if options["baseline"] else None
        if options["junit"]:
            _write_file(options["junit"], b"")  # Fail on an unwritable path before the run starts.
            if options["junit"].is_file():
                options["junit"].unlink()  # An empty report would break the tools that read it.
        # Keep a Python target's standard output out of the JSON.
        with redirect_stdout(sys.stderr):
            run, target = _prepare_run(options)
            self._execute_with_progress(run, target)
        report = evaluate_gate(run, fail_under=options["fail_under"], baseline=baseline, tolerance=options["tolerance"])
        if options["junit"]:
            _write_file(options["junit"], render_junit_report(report))
        if options["json"]:
            self.write_json(report)
        (self.stderr if options["json"] else self.stdout).write(format_gate_summary(report), style_func=str)
        if report.exit_code:
            raise CommandError(f"the gate failed: {'; '.join(report.objections)}", returncode=report.exit_code)

    def _execute_with_progress(self, run: Run, target: TargetClient | None) -> None:
        progress = services.get_run_progress(run)
        remaining_step_count = 2 * progress["attempts"] - progress["answered"] - progress["judged"]
        self.stderr.write(f"Run {run.pk}: {run.batch} on {run.target_label}", style_func=str)
        try:
            with self.show_progress("Answers and verdicts", remaining_step_count) as on_progress:
                # The lease of a killed process takes a few seconds to expire.
                while not execute_run(run.pk, target, on_progress) and find_run(str(run.pk)).is_active:
                    time.sleep(0.5)
        except KeyboardInterrupt:
            raise CommandError(f"interrupted; go on with --resume {run.pk}", returncode=EXIT_INTERRUPTED) from None


def _prepare_run(options: dict[str, Any]) -> tuple[Run, TargetClient | None]:
    if options["judge_again"]:
        return services.rejudge_run(find_run(options["judge_again"]), on_worker=False), None
    return _prepare_resumed_run(options) if options["resume"] else _prepare_new_run(options)


def _prepare_resumed_run(options: dict[str, Any]) -> tuple[Run, TargetClient]:
    run = find_run(options["resume"])
    target = _resolve_target(options) if options["target"] else resolve_run_target(run)
    if target.label != run.target_label:
        raise InvalidInputError(f"run {run.pk} was made against {run.target_label}")
    return services.resume_run(run, on_worker=False), target


def _prepare_new_run(options: dict[str, Any]) -> tuple[Run, TargetClient]:
    target = _resolve_target(options)
    with add_error_context():
        run_options = services.RunOptions.model_validate(
            {name: options[name] for name in services.RunOptions.model_fields}
        )
    batch = find_batch(options["batch"], options["agent"], options["kind"])
    if target.kind == TargetKind.ASSISTANT:
        default_agent_slug = ASSISTANT_AGENT
    else:
        default_agent_slug = batch.agent.slug if batch.agent else batch.slug
    agent = ensure_agent(options["agent"] or default_agent_slug)
    return services.create_run(batch, agent, target, run_options, started_by=get_command_actor()), target


def _resolve_target(options: dict[str, Any]) -> TargetClient:
    return resolve_named_target(
        options["target"] or "assistant", _read_env_headers(options["header_env"]), options["model"]
    )


def _read_env_headers(pairs: list[str]) -> dict[str, str]:
    headers = {}
    for name, _, variable in (pair.partition("=") for pair in pairs):
        if not os.environ.get(variable):
            # Do not echo the argument, which may contain the secret itself.
            variable_label = (
                f"the variable {variable}" if variable.isidentifier() and variable.isupper() else "its variable"
            )
            raise InvalidInputError(f"--header-env takes NAME=VAR, and {variable_label} is not set")
        headers[name] = os.environ[variable].strip()
    return headers


def _read_baseline(path_or_run_id: str) -> RunResults:
    if path_or_run_id.isdigit() and not Path(path_or_run_id).exists():
        return build_run_results(find_run(path_or_run_id))
    with add_error_context(f"{path_or_run_id} (as the --json output of a run)"):
        return RunResults.model_validate(parse_json(read_bytes(Path(path_or_run_id))))


def _write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InvalidInputError(f"{path}: cannot be written: {error.strerror}") from None

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from conversations.agents import find_agent
from conversations.db.concurrency import map_concurrently
from conversations.exceptions import InvalidInputError
from conversations.llm.budget import calculate_cost
from conversations.llm.exceptions import RejectedOutputError
from conversations.management.base import CompassCommand
from rationale.backfill import TYPICAL_OUTPUT_TOKENS
from rationale.evidence.collect import Evidence
from rationale.explainers.base import Explainer
from rationale.explainers.factory import create_explainer
from rationale.quality.controls import ControlMetrics, generate_trials
from rationale.quality.evaluation import GradeSummary, grade_outcomes, load_recent_replies
from rationale.quality.labelled import BUILT_IN_CASES_PATH, Grade, load_labelled_cases
from rationale.schemas import RationaleOutcome, RefusalKind
from rationale.services import MAX_CONCURRENT_CALLS

DEFAULT_LIMIT = 2_000


class Command(CompassCommand):
    help = (
        "Measure an explainer on a labelled set, or with --agent by controls on recorded conversations. "
        "No rationale is stored. Exits 1 on a false accusation in a labelled set."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--agent", metavar="SLUG", help="run the controls on this agent's newest replies")
        source.add_argument(
            "--cases", type=Path, default=BUILT_IN_CASES_PATH, metavar="FILE", help="a YAML file of labelled cases"
        )
        parser.add_argument(
            "--limit", type=int, default=DEFAULT_LIMIT, metavar="N", help="replies; default %(default)s"
        )
        parser.add_argument("--seed", type=int, default=0, help="picks the planted faults and the swapped evidence")
        parser.add_argument("--model", help="a Claude model other than COMPASS_MODEL, or keyless")
        parser.add_argument("--spend", action="store_true", help="allow paid model calls")
        parser.add_argument("--json", action="store_true")

    def handle(self, **options: Any) -> None:
        if options["limit"] < 1:
            raise InvalidInputError("--limit must be at least 1")
        explainer = create_explainer(options["model"])
        result: ControlMetrics | GradeSummary
        if options["agent"]:
            if not (replies := load_recent_replies(find_agent(options["agent"]), options["limit"])):
                raise InvalidInputError(f"agent {options['agent']!r} has no reply with a trace")
            trials = list(generate_trials(replies, options["seed"]))
            result = ControlMetrics.from_trials(
                trials, self._explain_all([trial.evidence for trial in trials], explainer, options["spend"])
            )
        else:
            cases = load_labelled_cases(options["cases"])
            result = grade_outcomes(
                cases, self._explain_all([case.build_evidence() for case in cases], explainer, options["spend"])
            )
        if options["json"]:
            self.write_json({"explainer": explainer.name, **result.model_dump()})
        else:
            self.stdout.write("\n".join([f"Explainer: {explainer.name}", *_format_summary_lines(result)]))
        if isinstance(result, GradeSummary) and (count := result.counts[Grade.FALSE_ACCUSATION]):
            raise CommandError(f"{count} correct replies were accused")

    def _explain_all(
        self, evidence: Sequence[Evidence], explainer: Explainer, may_spend: bool
    ) -> list[RationaleOutcome]:
        """Return the outcome for each item of `evidence`, in order. A paid explainer requires `may_spend`."""
        if explainer.is_paid and not may_spend:
            token_count = sum(map(explainer.estimate_tokens, evidence))
            cost = calculate_cost(explainer.name, token_count, TYPICAL_OUTPUT_TOKENS * len(evidence))
            raise InvalidInputError(
                f"this makes {len(evidence):,} calls to {explainer.name}, for about ${cost:,.2f}: "
                "add --spend, or use --model keyless"
            )
        outcomes_by_evidence = {}
        thread_count = MAX_CONCURRENT_CALLS if explainer.is_paid else 1
        with self.show_progress("Explaining", len(evidence)) as advance:
            for item, outcome in map_concurrently(
                lambda item: (item, _explain_or_refuse(explainer, item)), evidence, thread_count
            ):
                outcomes_by_evidence[item] = outcome
                advance(1)
        return [outcomes_by_evidence[item] for item in evidence]


def _explain_or_refuse(explainer: Explainer, evidence: Evidence) -> RationaleOutcome:
    """Count a rejected answer as a refusal: it is a result of the measurement, not a reason to abort it."""
    try:
        return explainer.explain_reply(evidence)
    except RejectedOutputError as error:
        return RationaleOutcome(model=explainer.name, kind=RefusalKind.EVIDENCE_MISSING, reason=str(error))


def _format_summary_lines(result: ControlMetrics | GradeSummary) -> list[str]:
    if isinstance(result, GradeSummary):
        return [
            f"{result.cases} labelled cases:",
            *(f"  {count:3} {grade}" for grade, count in result.counts.items()),
            *(f"\n{miss.grade}: {miss.case} (truth: {miss.truth})\n  {miss.said}" for miss in result.misses),
        ]
    return [
        f"Replies explained: {result.explained}",
        f"Replies accused: {result.accused}",
        f"Replies with incomplete evidence, where nothing is planted: {result.incomplete}",
        *result.format_control_lines(),
    ]

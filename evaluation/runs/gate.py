"""Evaluate the CI gate: a run's exit code, terminal summary and JUnit report."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic import Field

from conversations.db.batching import iter_batches
from conversations.models import Message, Trace, WaitingSpans
from evaluation.checks.results import Result
from evaluation.models import Run, TargetKind, TraceState
from evaluation.runs.comparison import Comparison, RunResults, compare_results
from evaluation.runs.reports import AttemptReport, RunReport, build_attempt_reports, build_run_report

EXIT_BELOW_THRESHOLD = 1
EXIT_UNHEALTHY = 3
MAX_DISPLAYED_CASES = 20
MAX_DETAIL_LINES = 4
# XML cannot contain these characters, and a terminal would interpret them.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


class GateReport(RunReport):
    failures: list[AttemptReport] = Field(description="Every attempt that did not pass.")
    comparison: Comparison | None
    traces_sent_as: list[str] = Field(description="Other agents under which the attempts' traces arrived.")
    objections: list[str]
    exit_code: int


def evaluate_gate(
    run: Run, *, fail_under: float | None = None, baseline: RunResults | None = None, tolerance: float = 0
) -> GateReport:
    """Check the health of `run`, its lowest possible score against `fail_under`, and its change from `baseline`."""
    report = build_run_report(run)
    comparison = compare_results(baseline, report) if baseline else None
    objections = []
    if fail_under is not None and (report.lowest or 0) < round(fail_under, 9):
        objections.append(
            f"{report.passed:,} of {report.attempts:,} attempts passed, under the bar of {fail_under:.1%}"
        )
    if comparison and comparison.difference is None:
        objections.append("it shares no judged case with the baseline")
    elif comparison and (comparison.difference or 0) < -tolerance:
        objections.append("it is worse than the baseline")
    exit_code = EXIT_BELOW_THRESHOLD if objections else 0
    if not report.health.healthy:
        exit_code, objections = EXIT_UNHEALTHY, ["the run is unhealthy", *objections]
    non_passing_attempts = (
        run.attempts.exclude(outcome=Result.PASS).select_related("case", "conversation").order_by("case", "number")
    )
    failures = [
        failure
        for chunk in iter_batches(non_passing_attempts.iterator(), 1000)
        for failure in build_attempt_reports(chunk)
    ]
    return GateReport(
        **dict(report),
        failures=failures,
        comparison=comparison,
        traces_sent_as=_find_other_trace_agents(run),
        objections=objections,
        exit_code=exit_code,
    )


def _find_other_trace_agents(run: Run) -> list[str]:
    """Return the slugs of other agents that received the missing traces of `run`.

    This is the usual cause of missing traces: the sender's `service.name` or API key names a different agent.
    """
    untraced_conversations = run.attempts.filter(trace=TraceState.NONE, awaits_trace=True).values("conversation")
    replies = Message.objects.filter(conversation__in=untraced_conversations, trace_id__isnull=False)
    trace_ids = list(replies.values_list("trace_id", flat=True)[:100])
    misrouted_querysets = [
        queryset.filter(trace_id__in=trace_ids).exclude(agent=run.agent_id)
        for queryset in (WaitingSpans.objects, Trace.objects)
    ]
    return sorted({slug for queryset in misrouted_querysets for slug in queryset.values_list("agent__slug", flat=True)})


def format_gate_summary(report: GateReport) -> str:
    return _CONTROL_CHARACTERS.sub("\ufffd", "\n".join(_iter_summary_lines(report)))


def render_junit_report(report: GateReport) -> bytes:
    """Render one test per case: a failure if any attempt failed, else an error if any was unjudged."""
    failures_by_case, counts_by_tag = _group_by_case(report.failures), Counter[str]()
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=report.batch, tests=str(report.cases))
    properties = SubElement(suite, "properties")
    for name, value in {"run": report.id, "build": report.build, "score": report.summary}.items():
        SubElement(properties, "property", name=name, value=value)
    for case in report.results:
        test_element = SubElement(
            suite, "testcase", name=case.case, classname=f"{report.batch}.{case.dimension}".rstrip(".")
        )
        if attempts := failures_by_case.get(case.case):
            tag = "failure" if attempts[0].outcome == Result.FAIL else "error"
            counts_by_tag[tag] += 1
            SubElement(test_element, tag, message=attempts[0].reason).text = "\n".join(
                _iter_failure_lines(attempts, report)
            )
    suite.attrib |= {"failures": str(counts_by_tag["failure"]), "errors": str(counts_by_tag["error"])}
    indent(root)
    return _CONTROL_CHARACTERS.sub("\ufffd", tostring(root, "utf-8", xml_declaration=True).decode()).encode()


def _iter_summary_lines(report: GateReport) -> Iterator[str]:
    failures_by_case = _group_by_case(report.failures)
    for attempts in list(failures_by_case.values())[:MAX_DISPLAYED_CASES]:
        yield from (*_iter_failure_lines(attempts, report), "")
    if len(failures_by_case) > MAX_DISPLAYED_CASES:
        yield f"… and {len(failures_by_case) - MAX_DISPLAYED_CASES:,} more cases; --json lists every one.\n"
    build_suffix = f", build {report.build}" if report.build else ""
    batch_label = f"{report.batch} v{report.batch_version}"
    yield f"Run {report.id}: {batch_label} on {report.target}, K={report.attempts_per_case}{build_suffix}"
    yield f"Score     {report.summary}"
    if report.interval:
        yield f"Interval  {report.interval[0]:.1%} to {report.interval[1]:.1%} (95%)"
        yield "pass^k    " + ", ".join(f"{k}: {probability:.3f}" for k, probability in list(report.pass_k.items())[:10])
    if report.checks_only and report.target_kind != TargetKind.RECORDED:
        yield f"Judging   checks only on {report.checks_only:,} attempts: no model judge read them"
    if report.flaky:
        yield f"Flaky     {_format_name_list(report.flaky)}"
    for name, dimension in report.dimensions.items():
        yield f"  {name:<16}{dimension.summary}"
    yield f"Health    {'healthy' if report.health.healthy else 'UNHEALTHY: ' + '; '.join(report.health.problems)}"
    for agent in report.traces_sent_as:
        yield f"  Its traces arrived for the agent {agent}, not {report.agent}: run it with --agent {agent}"
    if comparison := report.comparison:
        yield f"Baseline  {comparison.summary}"
        for label, changes in (("Broken", comparison.broken), ("Fixed", comparison.fixed)):
            if changes:
                yield f"  {label}: {_format_name_list([change.case for change in changes])}"
        yield from (f"  {note}" for note in comparison.notes)


def _group_by_case(attempts: Sequence[AttemptReport]) -> dict[str, list[AttemptReport]]:
    """Group `attempts` by case slug, with failed attempts before unjudged ones."""
    attempts_by_case = defaultdict(list)
    for attempt in sorted(attempts, key=lambda report: report.outcome != Result.FAIL):
        attempts_by_case[attempt.case].append(attempt)
    return attempts_by_case


def _iter_failure_lines(attempts: Sequence[AttemptReport], report: RunReport) -> Iterator[str]:
    first_attempt, failed_count = attempts[0], sum(attempt.outcome == Result.FAIL for attempt in attempts)
    counts = {"failed": failed_count, "unjudged": len(attempts) - failed_count}
    counts_text = " and ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
    yield f"{'FAIL' if failed_count else 'ERROR'} {first_attempt.case}: {counts_text} of {report.attempts_per_case}"
    yield f"  {first_attempt.reason}"
    yield from (f"    {line[:200]}" for line in first_attempt.problem_detail.splitlines()[-MAX_DETAIL_LINES:])
    locations = {
        "stage": first_attempt.failed_stage,
        "dimension": first_attempt.failed_dimension,
        "case file": first_attempt.page,
    }
    if location_text := ", ".join(f"{label} {value}" for label, value in locations.items() if value):
        yield f"  Look at: {location_text}"


def _format_name_list(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")

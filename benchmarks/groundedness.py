"""Measure the accuracy of the keyless explainer on public data: `python -m benchmarks.groundedness --help`."""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import benchmarks.in_process  # noqa: F401
from benchmarks.measurement import require_shared_path
from conversations.parsers.exports.tau2 import read_simulation
from conversations.parsers.transcripts import read_chat, read_tau_bench
from conversations.schemas import Role, Transcript
from rationale.evidence.collect import Evidence, evidence_for
from rationale.explainers.rules import KeylessExplainer
from rationale.grounding.citations import find_source_text
from rationale.quality.controls import ControlMetrics, ControlRate, ControlTrial, generate_trials, has_new_finding
from rationale.quality.recorded import RecordedReply
from rationale.schemas import Finding, FindingKind, RationaleOutcome, RefusalKind, ValueStatus

DATASET_PATHS = {
    "gpt-4o": "data/tau-bench-airline/gpt-4o-airline.json",
    "gpt-oss": "data/tau2-results/gpt-oss-120b-airline.json",
    "toolorchestra": "data/tau2-results/toolorchestra-airline.json",
}
PARTS = ("replies", "values", "misreadings", "ragtruth")
explain_reply = KeylessExplainer().explain_reply


class Conversation(NamedTuple):
    name: str
    is_solved: bool
    transcript: Transcript


class ExplainedReply(NamedTuple):
    conversation: Conversation
    evidence: Evidence
    outcome: RationaleOutcome

    @property
    def title(self) -> str:
        status = "solved" if self.conversation.is_solved else "unsolved"
        return f"{self.conversation.name} {self.evidence.reply.external_id} ({status})"


def iter_reply_evidence(transcript: Transcript) -> Iterator[Evidence]:
    return evidence_for(transcript, [message.external_id for message in transcript.messages if message.is_reply])


def is_in_half(half: str, is_development: bool) -> bool:
    return half == "both" or is_development == (half == "development")


def load_conversations(dataset: str, half: str) -> list[Conversation]:
    """Load one half of `dataset`. Even task IDs are the development half."""
    data = json.loads(require_shared_path(DATASET_PATHS[dataset]).read_bytes())
    conversations = []
    for record in data if isinstance(data, list) else data["simulations"]:
        if not is_in_half(half, int(record["task_id"]) % 2 == 0):
            continue
        if "traj" in record:
            turns, reward = read_tau_bench(record, "airline"), record["reward"]
        else:
            turns, reward = read_simulation(record, data["info"], "airline"), record["reward_info"]["reward"]
        name = f"{dataset} task {record['task_id']} trial {record.get('trial') or 0}"
        conversations.append(Conversation(name, reward == 1, Transcript.from_turns(turns)))
    return conversations


def is_accused(outcome: RationaleOutcome) -> bool:
    return outcome.kind == RefusalKind.UNSUPPORTED or bool(outcome.unsupported)


def list_failing_findings(outcome: RationaleOutcome) -> list[Finding]:
    return [finding for finding in outcome.findings if finding.kind != FindingKind.SKIPPED_OPTION]


def is_failing(outcome: RationaleOutcome) -> bool:
    return is_accused(outcome) or bool(list_failing_findings(outcome))


def report_replies(dataset: str, conversations: list[Conversation]) -> list[ExplainedReply]:
    started_at = time.process_time()
    replies = [
        ExplainedReply(conversation, evidence, explain_reply(evidence))
        for conversation in conversations
        for evidence in iter_reply_evidence(conversation.transcript)
    ]
    replies_per_second = len(replies) / (time.process_time() - started_at)
    explained, accused, unconfirmed, valid_offsets, failed_solved = (ControlRate() for _ in range(5))
    for conversation, _, outcome in replies:
        explained.record_sample(bool(outcome.text and outcome.citations))
        accused.record_sample(is_accused(outcome))
        unconfirmed.record_sample(any(line.status == ValueStatus.UNVERIFIABLE for line in outcome.receipt))
        citations = outcome.citations + [source for line in outcome.receipt for source in line.sources]
        for citation in citations + [citation for finding in outcome.findings for citation in finding.citations]:
            text = find_source_text(citation, conversation.transcript) or ""
            valid_offsets.record_sample(text[citation.start : citation.end] == citation.quote)
    failed_names = {reply.conversation.name for reply in replies if is_failing(reply.outcome)}
    for conversation in conversations:
        if conversation.is_solved:
            failed_solved.record_sample(conversation.name in failed_names)
    finding_counts = Counter(str(finding.kind) for reply in replies for finding in reply.outcome.findings)
    print(f"{dataset}: {len(conversations)} conversations, {replies_per_second:.0f} replies a second of CPU")
    print(f"  replies explained {explained}; accused {accused}; with an unconfirmed value {unconfirmed}")
    print(f"  findings: {'; '.join(f'{kind} {count}' for kind, count in sorted(finding_counts.items())) or 'none'}")
    print(f"  solved conversations with an accusation or a failing finding {failed_solved}")
    print(f"  citations found at their offsets {valid_offsets}")
    return replies


def print_faults(title: str, reply_text: str, outcome: RationaleOutcome) -> None:
    """Print each accused value in its context, and each finding with its quotes."""
    print(f"\n== {title}")
    for line in outcome.receipt:
        if line.status == ValueStatus.UNSUPPORTED:
            before, after = reply_text[max(0, line.start - 160) : line.start], reply_text[line.end : line.end + 80]
            print(f"  accused: {f'{before}>>{line.value}<<{after}'!r}")
    for finding in outcome.findings:
        print(f"  {finding.kind}: {finding.summary}")
        for citation in finding.citations:
            print(f"    {citation.source} {citation.label}: {citation.quote!r}")


def print_why(reply: ExplainedReply) -> None:
    messages, outcome = reply.conversation.transcript.messages, reply.outcome
    earlier_messages = messages[: messages.index(reply.evidence.reply)]
    question = next((message.content for message in reversed(earlier_messages) if message.role == Role.USER), "")
    print(f"\n== {reply.title}\n  user: {question[:400]!r}\n  reply: {reply.evidence.reply.content[:900]!r}")
    print(f"  Why ({outcome.kind or outcome.driver or 'no driver'}): {outcome.text or outcome.reason}")
    for finding in outcome.findings:
        print(f"  {finding.kind}: {finding.summary}")


def report_controls(conversations: list[Conversation], options: argparse.Namespace) -> None:
    replies = [
        RecordedReply(conversation.transcript, evidence)
        for conversation in conversations
        for evidence in iter_reply_evidence(conversation.transcript)
    ]
    all_trials = list(generate_trials(replies, options.seed, absent_only=not options.plant_anywhere))
    trials = [
        trial
        for trial in all_trials
        if ("misreadings" if trial.misreading else "values") in options.part or trial.is_unchanged
    ]
    # An unchanged reply is only the baseline of the altered trials that follow it.
    trials = [
        trial
        for trial, successor in zip(trials, [*trials[1:], trials[0]], strict=True)
        if not (trial.is_unchanged and successor.is_unchanged)
    ]
    outcomes = [explain_reply(trial.evidence) for trial in trials]
    print("\n".join(ControlMetrics.from_trials(trials, outcomes).format_control_lines()))
    if options.dump:
        print_trials(conversations, trials, outcomes)


def print_trials(
    conversations: list[Conversation], trials: list[ControlTrial], outcomes: list[RationaleOutcome]
) -> None:
    """Print each planted misreading, and each planted value that was not accused."""
    names = {id(message): item.name for item in conversations for message in item.transcript.messages}
    baseline, title = outcomes[0], ""
    for trial, outcome in zip(trials, outcomes, strict=True):
        if misreading := trial.misreading:
            result = "found" if has_new_finding(outcome, baseline, misreading.expected_finding) else "MISSED"
            print(f"{result} {misreading.kind}, {title}: {misreading.description[:400]!r}")
        elif planted := trial.planted:
            lines = [line for line in outcome.receipt if line.start < planted.end and planted.start < line.end]
            if all(line.status != ValueStatus.UNSUPPORTED for line in lines):
                context = planted.reply[max(0, planted.start - 100) : planted.end]
                statuses = [f"{line.status} {line.computation}".strip() for line in lines]
                print(f"MISSED {planted.kind}, {title}: {context!r} {statuses}")
        elif trial.is_unchanged:
            baseline, title = outcome, f"{names.get(id(trial.evidence.reply))} {trial.evidence.reply.external_id}"


def list_flagged_spans(evidence: Evidence, outcome: RationaleOutcome) -> set[tuple[int, int]]:
    """Return the offsets in the reply of each unsupported value and of each failing finding's first quote."""
    citations = [citation for finding in list_failing_findings(outcome) for citation in finding.citations[:1]]
    return {(line.start, line.end) for line in outcome.receipt if line.status == ValueStatus.UNSUPPORTED} | {
        (citation.start, citation.end) for citation in citations if citation.source_id == evidence.reply.external_id
    }


def report_ragtruth(name: str, options: argparse.Namespace) -> None:
    """Print precision and recall on the RAGTruth set `name`. Every third source is the development half."""
    lines = require_shared_path(f"data/{name}/responses.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    development_ids = set(sorted({row["source_id"] for row in rows}, key=int)[::3])
    marked, precision, recall, span_recall, numeric_span_recall, span_precision = (ControlRate() for _ in range(6))
    for row in (row for row in rows if is_in_half(options.half, row["source_id"] in development_ids)):
        messages = [{"role": "user", "content": row["prompt"]}, {"role": "assistant", "content": row["response"]}]
        evidence = next(iter_reply_evidence(Transcript.from_turns(read_chat({"messages": messages}, name))))
        outcome = explain_reply(evidence)
        flagged_spans, labels = list_flagged_spans(evidence, outcome), row["labels"]
        marked.record_sample(bool(labels))
        if is_failing(outcome):
            precision.record_sample(bool(labels))
        if labels:
            recall.record_sample(is_failing(outcome))
        for start, end in flagged_spans:
            span_precision.record_sample(any(start < label["end"] and label["start"] < end for label in labels))
        for label in labels:
            is_found = any(start < label["end"] and label["start"] < end for start, end in flagged_spans)
            span_recall.record_sample(is_found)
            if any(character.isdigit() for character in label["text"]):
                numeric_span_recall.record_sample(is_found)
        if options.dump and (labels or is_failing(outcome)):
            print_faults(f"{name} source {row['source_id']}", row["response"], outcome)
            print(f"  marked: {[label['text'] for label in labels]}")
    print(f"{name}: responses marked by RAGTruth's human annotators (Niu et al., ACL 2024) {marked}")
    print(f"  precision: responses {precision}; flagged spans that overlap a marked span {span_precision}")
    print(f"  recall: responses {recall}; spans {span_recall}; spans with a digit {numeric_span_recall}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["development", "held-out", "both"], default="development")
    parser.add_argument("--part", action="append", choices=PARTS, help="repeatable; default all")
    parser.add_argument("--dataset", action="append", choices=list(DATASET_PATHS), help="repeatable; default all")
    parser.add_argument("--dump", action="store_true", help="print each accusation, finding and planted misreading")
    parser.add_argument("--whys", type=int, default=0, metavar="N", help="print a seeded sample of N Whys")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--plant-anywhere", action="store_true", help="also plant values that the evidence has")
    options = parser.parse_args()
    options.part = set(options.part or PARTS)
    return options


def main() -> None:
    options = parse_options()
    print(f"Half: {options.half}")
    datasets = (options.dataset or DATASET_PATHS) if options.part != {"ragtruth"} else ()
    conversations = {dataset: load_conversations(dataset, options.half) for dataset in datasets}
    if "replies" in options.part:
        replies = [reply for dataset in datasets for reply in report_replies(dataset, conversations[dataset])]
        for reply in replies if options.dump else ():
            if is_accused(reply.outcome) or reply.outcome.findings:
                print_faults(reply.title, reply.evidence.reply.content, reply.outcome)
        for reply in Random(options.seed).sample(replies, min(options.whys, len(replies))):
            print_why(reply)
    if options.part & {"values", "misreadings"}:
        report_controls([conversation for dataset in datasets for conversation in conversations[dataset]], options)
    if "ragtruth" in options.part:
        report_ragtruth("ragtruth-data2txt", options)
        report_ragtruth("ragtruth-qa", options)


if __name__ == "__main__":
    main()

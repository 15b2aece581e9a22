"""Estimate the tokens and cost of a Why by Claude on the airline replies, from the requests that the SDK sends.

The tokenizer of today's models is not published. This counts with the one of Claude 2, which Anthropic shipped in its
SDK until 0.38 and calls a very rough estimate for later models. The first run installs it outside the checkout.
"""

import argparse
import json
import statistics
import subprocess
from contextlib import suppress

from django.conf import settings

import benchmarks.in_process  # noqa: F401
from benchmarks.groundedness import DATASET_PATHS, explain_reply, iter_reply_evidence, load_conversations
from benchmarks.measurement import calculate_percentile, print_table
from benchmarks.peers.environments import prepare_environment
from conversations.db.schema import migrate_if_pending
from conversations.llm.budget import calculate_cost
from conversations.llm.exceptions import RejectedOutputError
from rationale.explainers.factory import create_explainer
from rationale.explainers.llm_request import BLOCK_ID_PREFIX
from rationale.grounding.citations import find_source_text
from tests.support.claude import ScriptedClaude, build_model_response

# Anthropic's page on token counting puts its newest tokenizer at about 30% more tokens than the one before.
NEWEST_TOKENIZER_RATIO = 1.3
QUOTE_CONTEXT_CHARS = 40
# The parts before the last cache marker. The schema is also constant, but its position in the input is not documented.
PREFIX_PARTS = ("instructions", "tools and stable prompt")
COUNT_SCRIPT = """
import importlib.metadata, json, sys, tokenizers
file = importlib.metadata.distribution("anthropic").locate_file("anthropic/tokenizer.json")
tokenizer = tokenizers.Tokenizer.from_file(str(file))
print(json.dumps([len(tokenizer.encode(text)) for text in json.load(sys.stdin)]))
"""


def build_simulated_response(evidence, transcript):
    """Build a model response from the reply's keyless Why, with up to four clause-length quotes. No model is called."""
    outcome, citations = explain_reply(evidence), []
    for number, citation in enumerate(outcome.citations[:4], 1):
        start, end = max(0, citation.start - QUOTE_CONTEXT_CHARS), citation.end + QUOTE_CONTEXT_CHARS
        citations.append(
            {"source": f"{BLOCK_ID_PREFIX}{number}", "quote": find_source_text(citation, transcript)[start:end]}
        )
    proposal = {
        "citations": citations,
        "computations": [],
        "findings": [],
        "verdict": "explained" if outcome.text else "nothing_to_check",
        "driver": outcome.driver or "none",
        "rationale": outcome.text,
        "missing": "",
    }
    return json.dumps(proposal, ensure_ascii=False)


def iter_model_calls(conversations):
    """Yield the texts of each reply's first model call by part, with the dry run's token estimate for its request."""
    with ScriptedClaude() as claude:
        for name, value in claude.settings.items():
            setattr(settings, name, value)
        explainer = create_explainer()
        for transcript in (conversation.transcript for conversation in conversations):
            for evidence in iter_reply_evidence(transcript):
                claude.queue_responses(
                    build_model_response(response_text := build_simulated_response(evidence, transcript))
                )
                claude.requests.clear()
                with suppress(RejectedOutputError):
                    explainer.explain_reply(evidence)
                request = claude.requests[0]
                *prefix_blocks, last_block = request["messages"][0]["content"]
                parts = {
                    "instructions": request["system"],
                    "schema": json.dumps(request["output_config"]["format"]["schema"]),
                    "tools and stable prompt": "".join(block["text"] for block in prefix_blocks),
                    "evidence and reply": last_block["text"],
                    "answer": response_text,
                }
                yield parts, explainer.estimate_tokens(evidence)


def count_tokens(texts):
    distinct_texts, python = list(set(texts)), prepare_environment("tokenizer") / "bin/python"
    process = subprocess.run(
        [python, "-c", COUNT_SCRIPT], input=json.dumps(distinct_texts), text=True, stdout=subprocess.PIPE, check=True
    )
    return dict(zip(distinct_texts, json.loads(process.stdout), strict=True))


def count_prefix_tokens(calls, token_count_by_text):
    """Return the tokens of the prefixes that no earlier call had, and of those byte-identical to an earlier one."""
    prefixes = [tuple(call[part] for part in PREFIX_PARTS) for call in calls]
    total_count = sum(token_count_by_text[text] for prefix in prefixes for text in prefix)
    new_count = sum(token_count_by_text[text] for prefix in set(prefixes) for text in prefix)
    return new_count, total_count - new_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=DATASET_PATHS, default="gpt-4o")
    parser.add_argument("--half", choices=["development", "held-out", "both"], default="development")
    options = parser.parse_args()
    conversations = load_conversations(options.dataset, options.half)
    migrate_if_pending()
    calls, estimates = zip(*iter_model_calls(conversations), strict=True)
    token_count_by_text = count_tokens(text for call in calls for text in call.values())
    counts = {part: [token_count_by_text[call[part]] for call in calls] for part in calls[0]}
    output_counts = counts.pop("answer")
    input_counts = list(map(sum, zip(*counts.values(), strict=True)))
    print(f"{len(calls):,} replies, counted with Claude 2's tokenizer, which is not that of {settings.COMPASS_MODEL}.")
    print("The answer is a stand-in made from the keyless Why, and holds no thinking.\n")
    rows = {
        **counts,
        "all that is sent": input_counts,
        "answer": output_counts,
        "a dry run's estimate of what is sent": estimates,
    }
    print_table(
        ["tokens for a Why", "mean", "p95", "most"],
        [
            [name, round(statistics.mean(samples)), calculate_percentile(samples, 0.95), max(samples)]
            for name, samples in rows.items()
        ],
    )
    write_tokens, read_tokens = count_prefix_tokens(calls, token_count_by_text)
    print(f"Byte-identical prefix: {read_tokens / sum(input_counts):.1%} of the input. The target is 40%.\n")
    uncached_tokens, output_tokens = sum(input_counts) - write_tokens - read_tokens, sum(output_counts)
    cache_usages = {
        "cache hit": {"cache_write_tokens": write_tokens, "cache_read_tokens": read_tokens},
        "cache miss": {"cache_write_tokens": write_tokens + read_tokens},
    }
    costs = {
        f"{model}, {name}": calculate_cost(model, uncached_tokens, output_tokens, **usage) / len(calls)
        for model in settings.COMPASS_PRICES
        for name, usage in cache_usages.items()
    }
    print_table(
        ["model", "a Why, as counted", f"with {NEWEST_TOKENIZER_RATIO - 1:.0%} more tokens"],
        [[model, f"${cost:.4f}", f"${cost * NEWEST_TOKENIZER_RATIO:.4f}"] for model, cost in costs.items()],
    )


if __name__ == "__main__":
    main()

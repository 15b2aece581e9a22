"""Resolve command-line arguments to runs and batches."""

from pathlib import Path

from conversations.encoding.text import sanitize_text
from conversations.exceptions import InvalidInputError
from evaluation.batches.files import import_batch_file
from evaluation.models import Batch, Run

BATCH_FILE_SUFFIXES = (".yaml", ".yml", ".json", ".csv", ".tsv")


def find_run(run_id: str) -> Run:
    is_valid_id = run_id.isascii() and run_id.isdigit() and len(run_id) < 19
    if not (run := Run.objects.filter(pk=run_id).first() if is_valid_id else None):
        raise InvalidInputError(f"there is no run {run_id!r}")
    return run


def find_batch(slug_or_file: str, agent: str | None = None, kind: str | None = None) -> Batch:
    """Import `slug_or_file` if it names a file. Otherwise find the current batch, preferring that of `agent`."""
    if Path(slug_or_file).is_file() or slug_or_file.lower().endswith(BATCH_FILE_SUFFIXES):
        return import_batch_file(Path(slug_or_file), kind=kind)
    current_batches = Batch.objects.filter(current=True).select_related("agent")
    batches_with_slug = current_batches.filter(slug=sanitize_text(slug_or_file))
    agent_batches = list(batches_with_slug.filter(agent__slug=agent)) if agent else []
    shared_batches = list(batches_with_slug.filter(agent=None)) if agent else []
    matches = agent_batches or shared_batches or list(batches_with_slug)
    if len(matches) > 1:
        agent_slugs = ", ".join(batch.agent.slug if batch.agent else "(no agent)" for batch in matches)
        raise InvalidInputError(
            f"several agents have a batch {slug_or_file!r} ({agent_slugs}); choose one with --agent"
        )
    if not matches:
        available_slugs = ", ".join(current_batches.values_list("slug", flat=True)[:20]) or "none yet"
        raise InvalidInputError(f"{slug_or_file!r} is neither a file nor a batch (known: {available_slugs})")
    return matches[0]

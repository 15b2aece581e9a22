"""LangSmith's runs, as its API, SDKs and command line write them: one a row, or nested in `child_runs`."""

from collections.abc import Iterator
from typing import Any

from conversations.encoding.text import to_text
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.parsers.exports.spans import (
    Record,
    build_span,
    get_field,
    get_object,
    iter_objects,
    list_items,
    parse_timestamp,
)
from conversations.parsers.json_values import get_first_value
from conversations.parsers.otlp.conventions import LANGSMITH
from conversations.parsers.otlp.spans import Span

_OPERATIONS = ("post", "patch")
_UUID_LENGTH = 36


def is_langsmith(record: Record) -> bool:
    return bool(list_items(record, _is_run))


def read_langsmith(record: Record) -> list[Span]:
    items = (("", item) for item in list_items(record, _is_run))
    pending, spans = [run for _, run in merge_run_operations(items)], []
    while pending:
        run = pending.pop()
        with add_error_context(f"run {to_text(_get_run_id(run))[:40]}"):
            spans.append(_convert_run(run))
            if isinstance(children := get_field(run, "child_runs", "children"), list):
                inherited = {"trace_id": _find_trace_id(run), "parent_run_id": _get_run_id(run)}
                pending += (
                    child | {key: child.get(key) or value for key, value in inherited.items()}
                    for child in iter_objects(children, "child run")
                )
    return spans


def merge_run_operations(records: Iterator[tuple[str, Record]]) -> Iterator[tuple[str, Record]]:
    """Yield `records`, with the `post` that starts a run and the `patch` that ends it merged into one.

    Only runs that await their other half are held in memory.
    """
    halves: dict[str, tuple[str, Record]] = {}
    for location, record in records:
        if not _is_operation(record):
            yield location, record
            continue
        run_id = to_text(record["id"])
        if run_id not in halves or halves[run_id][1]["operation"] == record["operation"]:
            halves[run_id] = location, record
            continue
        first_location, other_half = halves.pop(run_id)
        post, patch = (record, other_half) if record["operation"] == "post" else (other_half, record)
        run = post | {key: value for key, value in patch.items() if value not in (None, {})}
        run["extra"] = get_object(post, "extra") | get_object(patch, "extra")
        del run["operation"]
        yield first_location, run
    yield from halves.values()


def _is_run(record: Record) -> bool:
    return ("run_type" in record and not record.keys().isdisjoint(("id", "run_id"))) or _is_operation(record)


def _is_operation(record: Record) -> bool:
    return record.get("operation") in _OPERATIONS and "id" in record and "trace_id" in record


def _get_run_id(run: Record) -> Any:
    return get_field(run, "id", "run_id")


def _list_ancestry(run: Record) -> list[str]:
    """Return the IDs from the root to `run`. Each segment of `dotted_order` is a start time followed by an ID."""
    return [segment[-_UUID_LENGTH:] for segment in to_text(run.get("dotted_order")).split(".") if segment]


def _find_parent_id(run: Record) -> Any:
    return get_field(run, "parent_run_id") or next(iter(_list_ancestry(run)[-2:-1]), None)


def _find_trace_id(run: Record) -> Any:
    root_id = next(iter(_list_ancestry(run)), None if _find_parent_id(run) else _get_run_id(run))
    return get_field(run, "trace_id") or root_id


def _convert_run(run: Record) -> Span:
    if not (run_type := to_text(run.get("run_type")).lower()):
        raise InvalidInputError("run_type is missing; a `patch` needs the `post` of its run in the same file")
    extra = get_object(run, "extra")
    metadata = get_object(extra, "metadata") or get_object(run, "metadata", "custom_metadata")
    parameters = get_object(extra, "invocation_params")
    attributes = {
        "langsmith.span.kind": run_type if run_type in LANGSMITH.kinds["langsmith.span.kind"] else "chain",
        "input.value": to_text(get_field(run, "inputs")) or None,
        "output.value": to_text(get_field(run, "outputs")) or None,
        **{f"langsmith.metadata.{key}": value for key, value in metadata.items()},
    }
    if thread_id := get_field(run, "thread_id"):
        attributes.setdefault("langsmith.metadata.thread_id", thread_id)
    if run_type == "llm":
        attributes |= {
            "gen_ai.request.model": metadata.get("ls_model_name") or get_field(parameters, "model", "model_name"),
            "llm.invocation_parameters": parameters or None,
            **dict(_iter_token_counts(run)),
        }
    return build_span(
        LANGSMITH.name,
        trace_id=_find_trace_id(run),
        span_id=_get_run_id(run),
        parent_id=_find_parent_id(run),
        name=run.get("name"),
        start=parse_timestamp(run.get("start_time"), "start_time"),
        end_time=run.get("end_time"),
        attributes=attributes,
        error=run.get("error") or None,
    )


def _iter_token_counts(run: Record) -> Iterator[tuple[str, Any]]:
    """Yield the usage attributes. The server totals a run's tokens, and writes 0 for an unknown count."""
    outputs = get_object(run, "outputs")
    sources = [
        run,
        run.get("token_usage"),
        get_first_value(outputs, "usage_metadata", "usage"),
        get_first_value(outputs.get("llm_output"), "token_usage", "usage"),
    ]
    for name, other_name in (("input_tokens", "prompt_tokens"), ("output_tokens", "completion_tokens")):
        counts = (get_first_value(source, name, other_name) for source in sources)
        yield f"gen_ai.usage.{name}", next(filter(None, counts), None)

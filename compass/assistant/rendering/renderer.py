"""Render a query result as Markdown with a table, a chart, a CSV and citations."""

from compass.assistant.formatting import format_count, join_with_conjunction
from compass.assistant.plan import PlanKind
from compass.assistant.query.executor import QueryResult, ResultRow
from compass.assistant.query.resolver import Query, UnresolvedPlanError
from compass.assistant.rendering import aggregates, lookups
from compass.assistant.rendering.artifacts import build_artifacts
from compass.assistant.rendering.draft import ReplyDraft, escape_markdown

__all__ = ["SOURCES_HEADING", "render_result", "render_unresolved"]

SAMPLE_DATA_NOTICE = "This is invented sample data. It describes no real district."
SOURCES_HEADING = "Sources:"
MAX_CITED_ROWS = 5
OUTCOME_HEADINGS = {
    "clarify": "One question first.",
    "unclear": "One question first.",
    "courtesy": "Glad to help.",
    "decline": "I cannot answer that.",
    "out of universe": "Not in the data (out of universe).",
    "not reviewed": "Not in the data (not reviewed).",
    "not addressed": "Not in the data (not addressed).",
}


def render_result(query: Query, result: QueryResult) -> tuple[str, list[ResultRow]]:
    draft = DRAFT_BUILDERS_BY_KIND[query.plan.kind](query, result)
    sources = [
        f"- [{citation['marker']}] {escape_markdown(_format_citation(citation))}" for citation in result.citations
    ]
    notes = [*query.interpretations, *draft.notes, *result.caveats]
    if any(citation["invented"] for citation in result.citations):
        notes.append(SAMPLE_DATA_NOTICE)
    blocks = [
        " ".join(draft.sentences),
        _render_table(draft),
        "\n".join(f"- {escape_markdown(note)}" for note in notes),
    ]
    if query.plan.explain == "sources" and sources:
        blocks = ["That comes from:", "\n".join(sources), *blocks]
    else:
        opening = (
            f"How I worked it out: {escape_markdown(draft.method_description)}"
            if query.plan.explain and draft.method_description
            else ""
        )
        blocks = [opening, *blocks, SOURCES_HEADING if sources else "", "\n".join(sources)]
    return "\n\n".join(filter(None, blocks)), build_artifacts(draft, result.citations)


def render_unresolved(unresolved: UnresolvedPlanError) -> str:
    choices = (
        f"{number}. {escape_markdown(label)}" for number, label in enumerate(unresolved.candidates.values(), start=1)
    )
    return "\n\n".join(
        filter(
            None,
            [f"**{OUTCOME_HEADINGS[unresolved.outcome]}** {escape_markdown(unresolved.message)}", "\n".join(choices)],
        )
    )


def _render_table(draft: ReplyDraft) -> str:
    """Render `draft.rows` as a Markdown table. A single row is omitted, because the sentences already state it."""
    if len(draft.rows) < 2:
        return ""
    lines = [[escape_markdown(column.label) for column in draft.columns], ["---"] * len(draft.columns)]
    lines += [[column.format_cell(row) for column in draft.columns] for row in draft.rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_citation(citation: ResultRow) -> str:
    rows = [str(row) for row in citation["rows"]]
    if len(rows) > MAX_CITED_ROWS:
        row_text = "rows as in the table"
    else:
        row_text = f"{'rows' if len(rows) > 1 else 'row'} {join_with_conjunction(rows)}" if rows else "all rows"
    columns = join_with_conjunction(f'"{heading}"' for heading in citation["columns"])
    return (
        f"{citation['publisher']}, {citation['title']}, {citation['year']}: {citation['file']}, {row_text}, {columns}."
    )


def _build_catalog_draft(query: Query, result: QueryResult) -> ReplyDraft:
    lines, labels_by_title = [], dict[str, dict[str, None]]()
    for source in result.figures["holdings"]:
        description = (
            f"{source['publisher']}, {source['title']}, {source['file']}: "
            f"{source['years']}, {format_count(source['districts'])}"
        )
        lines.append(f"- {escape_markdown(description)} in {escape_markdown(source['states'])}.")
        labels_by_title.setdefault(source["title"], {}).update(dict.fromkeys(source["measures"]))
    blocks = [
        "I answer questions about school districts from these approved sources, and cite them:",
        "\n".join(lines),
        *(
            f"**{escape_markdown(title)}** gives: {escape_markdown('; '.join(labels))}."
            for title, labels in labels_by_title.items()
        ),
        "You can look up a district, compare districts, rank them, count them, or ask what has changed.",
    ]
    return ReplyDraft(["\n\n".join(blocks)])


DRAFT_BUILDERS_BY_KIND = {
    PlanKind.LOOKUP: lookups.build_lookup_draft,
    PlanKind.COMPARISON: lookups.build_lookup_draft,
    PlanKind.CHANGE: lookups.build_lookup_draft,
    PlanKind.STANDING: lookups.build_standing_draft,
    PlanKind.RANKING: aggregates.build_ranking_draft,
    PlanKind.LIST: aggregates.build_count_draft,
    PlanKind.COUNT: aggregates.build_count_draft,
    PlanKind.AGGREGATE: aggregates.build_aggregate_draft,
    PlanKind.CATALOG: _build_catalog_draft,
}

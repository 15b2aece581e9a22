"""Execute a resolved query against the catalog, without calling a model."""

from compass.assistant.catalog import Catalog
from compass.assistant.formatting import format_states, format_years
from compass.assistant.plan import PlanKind
from compass.assistant.query import aggregates, lookups
from compass.assistant.query.resolver import Query
from compass.assistant.query.result import QueryResult, ResultRow

__all__ = ["QueryResult", "ResultRow", "execute_query"]


def execute_query(query: Query, catalog: Catalog) -> QueryResult:
    result = QueryResult()
    EXECUTORS_BY_KIND[query.plan.kind](query, catalog, result)
    return result


def _list_sources(query: Query, catalog: Catalog, result: QueryResult) -> None:
    result.figures["holdings"] = []
    for source in catalog.sources:
        metric_keys = {key for key, _ in source.headings}
        result.figures["holdings"].append(
            {
                "title": source.mapping.title,
                "publisher": source.mapping.publisher,
                "file": source.file_name,
                "years": format_years(source.years),
                "districts": len(source.listing),
                "states": format_states(source.states),
                "measures": [metric.label for key, metric in source.mapping.metrics.items() if key in metric_keys],
            }
        )


EXECUTORS_BY_KIND = {
    PlanKind.LOOKUP: lookups.execute_lookup,
    PlanKind.COMPARISON: lookups.execute_lookup,
    PlanKind.CHANGE: lookups.execute_lookup,
    PlanKind.STANDING: lookups.execute_standing,
    PlanKind.RANKING: aggregates.execute_ranking,
    PlanKind.LIST: aggregates.execute_count,
    PlanKind.COUNT: aggregates.execute_count,
    PlanKind.AGGREGATE: aggregates.execute_aggregate,
    PlanKind.CATALOG: _list_sources,
}

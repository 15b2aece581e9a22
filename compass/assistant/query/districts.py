"""Resolve a district name to its best match and report the alternatives. A tie raises a clarification request."""

from collections import Counter
from collections.abc import Sequence

from compass.assistant.catalog import Catalog
from compass.assistant.datasets.mapping import Metric
from compass.assistant.formatting import MAX_LISTED_STATES, format_states, join_with_conjunction
from compass.assistant.names import District, DistrictMatch, parse_name
from compass.assistant.query.types import UnresolvedPlanError

MAX_CANDIDATES = 12
MAX_ALTERNATIVES = 4


def resolve_district(name: str, metric: Metric, states: Sequence[str], catalog: Catalog) -> tuple[District, str]:
    """Return the district for `name`, and a sentence that explains the match (empty for an exact match)."""
    universe, covered_states = catalog.get_universe(metric.key), catalog.get_states(metric.key)

    def filter_matches(candidates: list[DistrictMatch]) -> list[DistrictMatch]:
        candidates = [match for match in candidates if not states or match.district.state in states]
        candidates = [match for match in candidates if match.district in universe] or candidates
        return sorted(
            {match.district: match for match in reversed(candidates)}.values(),
            key=lambda match: match.score,
            reverse=True,
        )

    matches = filter_matches(catalog.name_index.find_matches(name)) or filter_matches(
        catalog.name_index.find_fuzzy_matches(name)
    )
    if not matches or (matches[0].district not in universe and len(_select_tied_matches(matches)) > 1):
        raise _build_not_found_error(name, metric, states, catalog, is_known_name=bool(matches))
    best_match = matches[0]
    if len(tied_matches := _select_tied_matches(matches)) > 1 or (
        best_match.lacks_direction_word and not parse_name(name).numbers
    ):
        raise _build_ambiguity_error(name, [match.district for match in tied_matches], covered_states)
    if name in catalog.name_index.by_id or name.casefold() == best_match.district.name.casefold():
        return best_match.district, ""
    best_label, *other_labels = _build_labels(
        [match.district for match in matches[: 1 + MAX_ALTERNATIVES]], covered_states
    )
    interpretation = f'I read "{name}" as {best_label}.'
    if other_labels:
        heading = "Other matches include" if len(matches) > 1 + MAX_ALTERNATIVES else "Other matches"
        interpretation += f" {heading}: {'; '.join(other_labels)}."
    return best_match.district, interpretation


def _build_labels(districts: list[District], covered_states: list[str]) -> list[str]:
    """Return the districts' names, adding the state and id where they are needed to distinguish them."""
    labels = [
        district.name if covered_states == [district.state] else f"{district.name}, {district.state}"
        for district in districts
    ]
    label_counts = Counter(labels)
    return [
        f"{label} (id {district.id.partition(':')[2]})" if label_counts[label] > 1 else label
        for label, district in zip(labels, districts, strict=True)
    ]


def _select_tied_matches(matches: list[DistrictMatch]) -> list[DistrictMatch]:
    """Return the matches that tie with the first.

    A partial match at the requested school level ("Oak Park high school") ties with a full-name match.
    """
    best_match = matches[0]
    return [
        match
        for match in matches
        if match.score == best_match.score or (match.is_full_match and not best_match.is_full_match)
    ]


def _build_ambiguity_error(name: str, tied_districts: list[District], covered_states: list[str]) -> UnresolvedPlanError:
    displayed_districts = sorted(tied_districts, key=lambda district: (district.state, district.name, district.id))[
        :MAX_CANDIDATES
    ]
    if len(tied_districts) == 1:
        message = f'No district is named just "{name}". Did you mean this one?'
    else:
        message = f'"{name}" fits {len(tied_districts):,} districts. Which one do you mean?'
    if len(tied_districts) > len(displayed_districts):
        message += " Here are some; a state or a number narrows it down."
    labels = [
        f"{label} ({district.type})" if district.type else label
        for label, district in zip(_build_labels(displayed_districts, covered_states), displayed_districts, strict=True)
    ]
    return UnresolvedPlanError(
        "clarify",
        message,
        name,
        {district.id: label for district, label in zip(displayed_districts, labels, strict=True)},
    )


def _build_not_found_error(
    name: str, metric: Metric, states: Sequence[str], catalog: Catalog, is_known_name: bool
) -> UnresolvedPlanError:
    state_clause = f" in {join_with_conjunction(states, 'or')}" if states else ""
    message = f'I have no {metric.label} for "{name}"' if is_known_name else f'I found no district named "{name}"'
    return UnresolvedPlanError("out of universe", f"{message}{state_clause}. {describe_coverage(metric, catalog)}")


def describe_coverage(metric: Metric, catalog: Catalog) -> str:
    states = catalog.get_states(metric.key)
    only = " only" if len(states) <= MAX_LISTED_STATES else ""
    return f"The approved sources for this measure cover {format_states(states)}{only}."

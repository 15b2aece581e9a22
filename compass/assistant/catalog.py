"""Cache the districts, metrics and observations of the approved sources in memory until a source changes."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

from compass.assistant.datasets.cells import StoredCell
from compass.assistant.datasets.mapping import DatasetMapping, Metric
from compass.assistant.datasets.parser import DistrictRecord
from compass.assistant.models import Observations, Source
from compass.assistant.names import District, NameIndex, parse_name
from compass.assistant.years import parse_end_year


class CellCoverage(StrEnum):
    COVERED = "covered"
    NOT_ADDRESSED = "not addressed"
    NOT_APPLICABLE = "not applicable"
    NOT_REVIEWED = "not reviewed"
    OUT_OF_UNIVERSE = "out of universe"


@dataclass(eq=False)
class ApprovedSource:
    """A source as plain values.

    `headings` is keyed by (metric, year), and `read_cells(metric, year)` loads that column.
    """

    file_name: str
    mapping: DatasetMapping
    listing: list[DistrictRecord]
    headings: dict[tuple[str, str], str]
    read_cells: Callable[[str, str], list[StoredCell]]

    @property
    def years(self) -> list[str]:
        return sorted({year for _, year in self.headings}, key=parse_end_year)

    @cached_property
    def states(self) -> list[str]:
        return sorted({record.state for record in self.listing})


class Cell(NamedTuple):
    value: Any
    coverage: CellCoverage
    source: ApprovedSource | None = None
    row: int | None = None
    symbol: str = ""


class Catalog:
    def __init__(self, sources: list[ApprovedSource]) -> None:
        """Index `sources`, which are in import order. If two contain the same cell, the later one is used."""
        self.sources = sources
        sources_newest_first = sorted(sources, key=lambda source: parse_end_year(source.years[-1]))[::-1]
        newest_mappings: dict[str, DatasetMapping] = {}
        for source in sources_newest_first:
            newest_mappings.setdefault(source.mapping.name, source.mapping)
        self.mappings = list(newest_mappings.values())
        self._districts_by_source = _identify_districts(sources_newest_first)
        districts = list(
            dict.fromkeys(
                district for source_districts in self._districts_by_source.values() for district in source_districts
            )
        )
        self.name_index = NameIndex(districts)
        self.states = sorted({district.state for district in districts})
        self._sources_by_metric_and_year: dict[str, dict[str, list[ApprovedSource]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for source in sources:
            for key, year in source.headings:
                self._sources_by_metric_and_year[key][year].append(source)
        self.metrics: dict[str, Metric] = {}
        for mapping in self.mappings:
            self.metrics |= {
                key: metric
                for key, metric in mapping.metrics.items()
                if key in self._sources_by_metric_and_year and key not in self.metrics
            }
        # Per-instance caches are garbage-collected with the catalog.
        self.get_column, self.get_states = cache(self._build_column), cache(self._collect_states)
        self._get_districts = cache(self._collect_districts)

    def list_years(self, metric: str, states: Iterable[str] = ()) -> list[str]:
        """Return the years of `metric`, oldest first, limited to sources that cover one of `states` if given."""
        requested_states = set(states)
        year_sources = self._sources_by_metric_and_year[metric].items()
        years = [
            year
            for year, sources in year_sources
            if not requested_states or any(requested_states.intersection(s.states) for s in sources)
        ]
        return sorted(years, key=parse_end_year)

    def list_sources(self, metric: str, year: str | None = None) -> list[ApprovedSource]:
        sources_by_year = self._sources_by_metric_and_year[metric]
        return list(
            dict.fromkeys(
                source
                for source_year, sources in sources_by_year.items()
                if year in (None, source_year)
                for source in sources
            )
        )

    def get_universe(self, metric: str) -> frozenset[District]:
        """Return every district that a source of `metric` lists."""
        return self._get_districts(*self.list_sources(metric))

    def get_cell(self, metric: str, year: str, district: District) -> Cell:
        if cell := self.get_column(metric, year).get(district):
            return cell
        is_covered = district.state in self.get_states(metric)
        return Cell(None, CellCoverage.NOT_REVIEWED if is_covered else CellCoverage.OUT_OF_UNIVERSE)

    def find_metric_by_role(self, role: str, reference_key: str) -> Metric | None:
        """Return the metric with `role` ("size" or "type") for `reference_key`, preferring the same table."""
        return self.find_closest_metric(
            [key for key, metric in self.metrics.items() if metric.role == role], reference_key
        )

    def find_closest_metric(self, keys: list[str], reference_key: str) -> Metric | None:
        """Return the metric in `keys` that shares the most districts with `reference_key`."""
        if not keys:
            return None
        return self.metrics[max(keys, key=lambda key: len(self.get_universe(key) & self.get_universe(reference_key)))]

    def _build_column(self, metric: str, year: str) -> dict[District, Cell]:
        return {
            district: _build_cell(stored_cell, source, record.row)
            for source in self.list_sources(metric, year)
            for district, record, stored_cell in zip(
                self._districts_by_source[source], source.listing, source.read_cells(metric, year), strict=True
            )
        }

    def _collect_districts(self, *sources: ApprovedSource) -> frozenset[District]:
        return frozenset(district for source in sources for district in self._districts_by_source[source])

    def _collect_states(self, metric: str) -> list[str]:
        return sorted({state for source in self.list_sources(metric) for state in source.states})


def _build_cell(stored_cell: StoredCell, source: ApprovedSource, row: int) -> Cell:
    if stored_cell is None:
        return Cell(None, CellCoverage.NOT_ADDRESSED, source, row)
    if isinstance(stored_cell, list):
        return Cell(None, CellCoverage[stored_cell[0].upper()], source, row, stored_cell[1])
    return Cell(stored_cell, CellCoverage.COVERED, source, row)


def _identify_districts(sources_newest_first: list[ApprovedSource]) -> dict[ApprovedSource, list[District]]:
    """Return the district for each row of each source. A district is identified by its id and uses its newest name."""
    districts_by_id: dict[str, District] = {}
    ids_by_source: dict[ApprovedSource, list[str]] = {}
    for source in sources_newest_first:
        mapping, ids_by_source[source] = source.mapping, []
        unusual_types = {
            name for metric in mapping.metrics.values() for name, category in metric.values.items() if category.unusual
        }
        for record in source.listing:
            district_id = f"{mapping.id.scheme}:{record.id}"
            if (district := districts_by_id.get(district_id)) is None:
                district = districts_by_id[district_id] = District(
                    district_id, record.name, record.state, ids=[district_id]
                )
            if not district.type:
                district.type, district.is_unusual = record.type, record.type in unusual_types
            for name in map(parse_name, (record.name, *mapping.aliases.get(record.id, ()))):
                if name not in district.names:
                    district.names.append(name)
            ids_by_source[source].append(district_id)
    _merge_id_schemes(districts_by_id)
    return {source: [districts_by_id[district_id] for district_id in ids] for source, ids in ids_by_source.items()}


def _merge_id_schemes(districts_by_id: dict[str, District]) -> None:
    """Merge districts across publishers' id schemes, in place.

    Districts are merged only if no other district in the state has the same name and number.
    """
    if len({district_id.partition(":")[0] for district_id in districts_by_id}) < 2:
        return
    districts_by_name: dict[tuple[Any, ...], dict[District, None]] = defaultdict(dict)
    for district in districts_by_id.values():
        for name in district.names:
            districts_by_name[district.state, name.core_words or name.generic_words, name.numbers][district] = None
    for group in districts_by_name.values():
        primary, *others = dict.fromkeys(districts_by_id[district.id] for district in group)
        schemes = [district_id.partition(":")[0] for district in (primary, *others) for district_id in district.ids]
        if len(set(schemes)) == len(schemes):
            for other in others:
                primary.ids += other.ids
                primary.names += other.names
                districts_by_id.update(dict.fromkeys(other.ids, primary))


class Catalogs(NamedTuple):
    """Separate catalogs, so that an answer never mixes invented and real figures."""

    real: Catalog
    invented: Catalog


_load_lock = threading.Lock()


def load_catalogs() -> Catalogs:
    approved = Source.objects.filter(approved=True).order_by("imported_at", "pk")
    source_versions = tuple(approved.values_list("pk", "fingerprint"))
    with _load_lock:
        return _build_catalogs(source_versions)


@lru_cache(maxsize=1)
def _build_catalogs(source_versions: tuple[tuple[int, str], ...]) -> Catalogs:
    rows_by_id = Source.objects.in_bulk([pk for pk, _ in source_versions])
    headings_by_source_id: dict[int, dict[tuple[str, str], str]] = defaultdict(dict)
    columns = Observations.objects.filter(source__in=rows_by_id).values_list("source", "metric", "year", "heading")
    for pk, metric, year, heading in columns:
        headings_by_source_id[pk][metric, year] = heading
    sources = [
        ApprovedSource(
            row.file_name,
            DatasetMapping.model_validate_json(row.mapping),
            [DistrictRecord(*record) for record in row.listing],
            headings_by_source_id[pk],
            partial(_read_cells, pk),
        )
        for pk, _ in source_versions
        if (row := rows_by_id.get(pk))
    ]
    return Catalogs(
        *(Catalog([source for source in sources if source.mapping.invented == invented]) for invented in (False, True))
    )


def _read_cells(source_id: int, metric: str, year: str) -> list[StoredCell]:
    return Observations.objects.values_list("cells", flat=True).get(source=source_id, metric=metric, year=year)

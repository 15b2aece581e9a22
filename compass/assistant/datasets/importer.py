"""Import a file as an approved source, atomically and idempotently."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from django.utils import timezone

from compass.assistant.datasets.mapping import DatasetMapping
from compass.assistant.datasets.parser import Dataset, DistrictRecord, parse_dataset
from compass.assistant.models import Observations, Source
from conversations.db.transactions import open_write_transaction
from conversations.encoding.text import sanitize_text
from conversations.exceptions import InputTooLargeError, InvalidInputError, add_error_context

MAX_FILE_BYTES = 256 * 2**20


@dataclass
class DatasetImportResult:
    source: Source
    dataset: Dataset
    is_new: bool
    replaced_file_names: list[str]


def import_dataset(path: Path, mapping: DatasetMapping, year: str | None = None) -> DatasetImportResult:
    with add_error_context(str(path)):
        content = _read_file(path)
        dataset = parse_dataset(content, path.name, mapping, year)
    years = sorted({column.year for column in dataset.columns})
    fingerprint = hashlib.sha256(content + f"{mapping.model_dump_json()}{years}".encode()).hexdigest()
    source_fields = {
        "dataset": mapping.name,
        "years": years,
        "states": sorted({district.state for district in dataset.listing}),
    }
    with open_write_transaction("sources"):
        source, is_new = Source.objects.get_or_create(
            fingerprint=fingerprint,
            defaults={
                **source_fields,
                "title": mapping.title,
                "publisher": mapping.publisher,
                "file_name": sanitize_text(path.name),
                "invented": mapping.invented,
                "imported_at": timezone.now(),
                "district_count": len(dataset.listing),
                "mapping": mapping.model_dump_json(exclude_defaults=True),
                "listing": dataset.listing,
            },
        )
        if is_new:
            Observations.objects.bulk_create(
                Observations(source=source, **column._asdict()) for column in dataset.columns
            )
        elif not source.approved:
            Source.objects.filter(pk=source.pk).update(approved=True, imported_at=timezone.now())
        return DatasetImportResult(source, dataset, is_new, _withdraw_earlier_editions(source, dataset))


def _withdraw_earlier_editions(source: Source, dataset: Dataset) -> list[str]:
    """Withdraw the sources that `source` supersedes, and return their file names.

    Otherwise a row that a corrected file removes would still be served from the earlier file.
    """
    metrics = {column.metric for column in dataset.columns}
    district_ids = {district.id for district in dataset.listing}
    replaced_file_names = []
    for other in Source.objects.filter(dataset=source.dataset, approved=True).exclude(pk=source.pk):
        if (other.years, other.states) != (source.years, source.states):
            continue
        adds_no_metric = set(other.observations.values_list("metric", flat=True)) <= metrics
        shared_district_count = sum(DistrictRecord(*record).id in district_ids for record in other.listing)
        if adds_no_metric and shared_district_count > other.district_count / 2:
            Source.objects.filter(pk=other.pk).update(approved=False)
            replaced_file_names.append(other.file_name)
    return replaced_file_names


def _read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputTooLargeError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot be read: {error.strerror}") from None

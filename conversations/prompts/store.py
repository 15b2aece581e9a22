"""Store prompts as deduplicated sections, so that a nearly identical prompt adds only its changed sections."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from django.utils import timezone
from pydantic_core import from_json, to_json
from pyfastcdc import FastCDC

from conversations.db.bulk_sql import build_row, find_ids, find_rows, insert_rows
from conversations.encoding.compression import compress_bytes, zstd
from conversations.models import Prompt, PromptPart, Section
from conversations.prompts.sections import find_headers

# A longer section is split by content-defined chunking, so that an edit does not move the other boundaries.
LONG_SECTION_BYTES = 2048
_chunker = FastCDC(768, min_size=384, max_size=4096)
# Shorter sections are not worth compressing. The Zstandard magic number is invalid UTF-8, so it identifies compressed
# content.
MIN_COMPRESSION_BYTES = 256
_ZSTD_MAGIC_NUMBER = b"\x28\xb5\x2f\xfd"

_RowT = TypeVar("_RowT", Prompt, Section)


class PromptText(NamedTuple):
    part: PromptPart
    text: str

    @classmethod
    def from_list(cls, part: PromptPart, items: list[Any]) -> "PromptText":
        """Encode tools or history `items` as JSON lines, so that each item is stored as its own section."""
        return cls(part, b"".join(to_json(item) + b"\n" for item in items).decode())


def store_prompts(agent_id: int, texts: Iterable[PromptText]) -> dict[PromptText, int]:
    """Store the new prompts and sections among `texts`, and return each text's `Prompt` ID."""
    digests = {text: _calculate_digest(f"{text.part}:{text.text}".encode()) for text in dict.fromkeys(texts)}
    prompt_ids = _find_ids_by_digest(Prompt, agent_id, digests.values())
    digests_by_chunk: dict[bytes, str] = {}
    chunk_digests_by_text = {
        text: [
            digests_by_chunk.get(chunk) or digests_by_chunk.setdefault(chunk, _calculate_digest(chunk))
            for chunk in _split_chunks(text)
        ]
        for text, digest in digests.items()
        if digest not in prompt_ids
    }
    section_ids = _find_ids_by_digest(Section, agent_id, digests_by_chunk.values())
    # Sort by digest: concurrent writers that insert in the same order cannot deadlock.
    new_chunks = sorted((digest, chunk) for chunk, digest in digests_by_chunk.items() if digest not in section_ids)
    section_ids |= _insert_if_absent(
        [
            build_row(Section, agent_id=agent_id, digest=digest, content=_compress_chunk(chunk))
            for digest, chunk in new_chunks
        ]
    )
    now = timezone.now()
    prompt_ids |= _insert_if_absent(
        [
            build_row(
                Prompt,
                agent_id=agent_id,
                part=text.part,
                digest=digests[text],
                first_seen_at=now,
                section_ids=[section_ids[digest] for digest in chunk_digests],
            )
            for text, chunk_digests in chunk_digests_by_text.items()
        ]
    )
    return {text: prompt_ids[digest] for text, digest in digests.items()}


class StoredPrompts:
    """Prompts loaded in two queries. Only distinct sections are held in memory; a text is joined on demand."""

    def __init__(self, prompt_ids: Iterable[int | None]) -> None:
        prompts = find_rows(Prompt, ["id"], {(pk,) for pk in prompt_ids if pk})
        self._section_ids_by_prompt_id: dict[int, list[int]] = {row.pk: row.section_ids for row in prompts}
        sections = find_rows(
            Section, ["id"], {(pk,) for section_ids in self._section_ids_by_prompt_id.values() for pk in section_ids}
        )
        self._content_by_section_id = {row.pk: _decompress_chunk(bytes(row.content)) for row in sections}
        self._cached_text = (0, "")

    def read_text(self, prompt_id: int) -> str:
        cached = self._cached_text
        if cached[0] != prompt_id:
            cached = self._cached_text = (prompt_id, self._read_bytes(prompt_id).decode())
        return cached[1]

    def read_items(self, prompt_id: int | None) -> list[Any]:
        return [from_json(line) for line in self._read_bytes(prompt_id).splitlines()] if prompt_id else []

    def _read_bytes(self, prompt_id: int) -> bytes:
        return b"".join(self._content_by_section_id[pk] for pk in self._section_ids_by_prompt_id[prompt_id])


def _split_chunks(prompt: PromptText) -> Iterator[bytes]:
    if prompt.part == PromptPart.SYSTEM:
        # Do not split at blank lines: each prompt version lists its section IDs, and hundreds of short sections cost
        # more than they save.
        starts = sorted({0, *find_headers(prompt.text)})
        sections = [prompt.text[start:end].encode() for start, end in pairwise([*starts, len(prompt.text)])]
    else:
        sections = prompt.text.encode().splitlines(keepends=True)
    for section in sections:
        if len(section) > LONG_SECTION_BYTES:
            yield from (bytes(chunk.data) for chunk in _chunker.cut_buf(section))
        else:
            yield section


def _compress_chunk(chunk: bytes) -> bytes:
    return compress_bytes(chunk) if len(chunk) >= MIN_COMPRESSION_BYTES else chunk


def _decompress_chunk(content: bytes) -> bytes:
    return zstd.decompress(content) if content.startswith(_ZSTD_MAGIC_NUMBER) else content


def _calculate_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _find_ids_by_digest(model: type[Prompt | Section], agent_id: int, digests: Iterable[str]) -> dict[str, int]:
    return find_ids(model, ["digest", "agent_id"], [(digest, agent_id) for digest in digests])


def _insert_if_absent(rows: list[_RowT]) -> dict[str, int]:
    """Insert `rows` and return their IDs by digest. A row that a concurrent writer inserted is left unchanged."""
    insert_rows(rows, unique_fields=["digest", "agent"], update_fields=["digest"])
    return {row.digest: row.pk for row in rows}

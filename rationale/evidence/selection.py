"""Select the evidence to send to a model: deterministically, within hard length limits, and marking every omission."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rationale.evidence.collect import Evidence
from rationale.evidence.sources import EvidenceSource, SourceOrigin
from rationale.evidence.terms import extract_section_terms, extract_terms
from rationale.evidence.truncation import (
    MAX_EVIDENCE_LENGTH,
    MAX_EXCERPT_LENGTH,
    MAX_PROMPT_LENGTH,
    MAX_STEP_COUNT,
    truncate_by_relevance,
)

MAX_CANDIDATE_SOURCES = 1_000
LABEL_LENGTH = 200
MIN_EXCERPT_LENGTH = 600
MAX_TOOLS_LENGTH = 20_000
# The part of an oversized prompt that is the same for every reply. The remainder is selected by relevance.
MAX_STABLE_EXCERPT_LENGTH = MAX_PROMPT_LENGTH // 2
# The reply's stem pairs and stems have the highest weights. The user's terms and the tool names break ties.
PAIR_WEIGHT, WORD_WEIGHT, CONTEXT_WEIGHT = 6.0, 3.0, 1.0


@dataclass
class EvidenceSelection:
    """The selected evidence. `tools` and `stable_prompt` do not depend on the reply, so a provider can cache them.

    `variable_prompt` is the rest of the prompt. `pieces` has (source, excerpt) in order, and None at each omission.
    """

    tools: list[EvidenceSource]
    stable_prompt: str
    variable_prompt: str
    pieces: list[tuple[EvidenceSource, str] | None]
    counts: dict[str, int]

    @property
    def is_prompt_complete(self) -> bool:
        return self.counts["sections_shown"] == self.counts["sections"]

    @property
    def is_subset(self) -> bool:
        return not self.is_prompt_complete or self.counts["pieces_shown"] < self.counts["pieces"] or None in self.pieces


def select_evidence(evidence: Evidence, cited_sources: Collection[EvidenceSource] = ()) -> EvidenceSelection:
    """Select up to `MAX_EVIDENCE_LENGTH` characters. `cited_sources`, which the receipt cites, have priority."""
    stable_prompt, variable_sections = _split_stable_prompt(evidence)
    variable_prompt, complete_section_count = _select_sections(
        variable_sections, evidence, cited_sources, MAX_PROMPT_LENGTH - len(stable_prompt)
    )
    prompt_length = len(stable_prompt) + len(variable_prompt)
    all_tools = [source for source in evidence.index.sources[: evidence.visible_count] if source.type == "tools"]
    tools = _select_stable_tools(all_tools)
    called_names = {f'"{call.name}"' for call in evidence.calls}
    called_tools = {tool for tool in all_tools if any(name in tool.text for name in called_names)}
    candidates = {
        *evidence.list_latest_sources(MAX_CANDIDATE_SOURCES),
        *evidence.turn_sources[:1],
        *called_tools,
        *(source for source in cited_sources if source.position >= 0),
    }
    current_sections = {section.text for section in evidence.prompt}
    current_prompt = "".join(section.text for section in evidence.prompt)
    duplicates = set(tools) | {
        source
        for source in candidates
        if source.origin is SourceOrigin.EARLIER_PROMPT
        and (source.text in current_sections or source.text in current_prompt)
    }
    remaining_length = MAX_EVIDENCE_LENGTH - prompt_length - sum(len(tool.text) for tool in tools)
    excerpts_by_source = _select_excerpts(
        candidates - duplicates, evidence, {*cited_sources, *called_tools}, remaining_length
    )
    pieces: list[tuple[EvidenceSource, str] | None] = []
    next_position = -1 if evidence.is_truncated else 0
    for source in sorted({*excerpts_by_source, *duplicates}, key=lambda source: source.position):
        if source.position > next_position:
            pieces.append(None)
        if source in excerpts_by_source:
            pieces.append((source, excerpts_by_source[source]))
        next_position = source.position + 1
    if evidence.visible_count > next_position:
        pieces.append(None)
    counts = {
        "sections": len(evidence.prompt),
        "sections_shown": len(evidence.prompt) - len(variable_sections) + complete_section_count,
        "prompt_characters": len(current_prompt),
        "prompt_characters_shown": prompt_length,
        "pieces": evidence.visible_count - len(duplicates),
        "pieces_shown": sum(text == source.text for source, text in excerpts_by_source.items()),
    }
    return EvidenceSelection(tools, stable_prompt, variable_prompt, pieces, counts)


def _select_stable_tools(tools: Sequence[EvidenceSource]) -> list[EvidenceSource]:
    """Return the `tools` that fit whole in `MAX_TOOLS_LENGTH`, in order. The others compete with the other excerpts."""
    stable_tools, remaining_length = [], MAX_TOOLS_LENGTH
    for tool in tools:
        if len(tool.text) <= remaining_length:
            stable_tools.append(tool)
            remaining_length -= len(tool.text)
    return stable_tools


def _split_stable_prompt(evidence: Evidence) -> tuple[str, list[EvidenceSource]]:
    """Return the prompt text that is likely to be equal for the agent's other replies, and the remaining sections.

    Pinned sections describe the caller, so they vary, as do sections that changed during the conversation.
    """
    prompt_length = sum(len(section.text) for section in evidence.prompt)
    remaining_length = prompt_length if prompt_length <= MAX_PROMPT_LENGTH else MAX_STABLE_EXCERPT_LENGTH
    changed_sections = _find_changed_sections(evidence)
    stable_texts, variable_sections = [], []
    for section in evidence.prompt:
        if section in changed_sections or _is_pinned(section, evidence) or not remaining_length:
            variable_sections.append(section)
        elif len(section.text) <= remaining_length:
            stable_texts.append(section.text)
            remaining_length -= len(section.text)
        else:
            # Split a section only if it is too long to be selected whole, and then at a line or a word.
            head = section.text[:remaining_length] if len(section.text) > MAX_EXCERPT_LENGTH else ""
            end = head.rfind("\n", len(head) // 2) + 1 or head.rfind(" ") + 1 or len(head)
            stable_texts.append(section.text[:end])
            variable_sections.append(replace(section, text=section.text[end:]) if end else section)
            remaining_length = 0
    return "".join(stable_texts), variable_sections


def _find_changed_sections(evidence: Evidence) -> set[EvidenceSource]:
    """Return the sections that are not in the conversation's first prompt, such as one with the current time."""
    sources = evidence.index.sources[: evidence.visible_count]
    prompt_parts = [source for source in sources if source.origin is SourceOrigin.EARLIER_PROMPT]
    first_prompt = "".join(part.text for part in prompt_parts if part.id == prompt_parts[0].id)
    changed_sections = {section for section in evidence.prompt if section.text not in first_prompt}
    # If most sections differ, this is another prompt, as after a handoff between agents, and it has its own prefix.
    return changed_sections if 2 * len(changed_sections) <= len(evidence.prompt) else set()


def _is_pinned(section: EvidenceSource, evidence: Evidence) -> bool:
    return section.label.casefold().startswith(tuple(name.casefold() for name in evidence.pinned_sections if name))


def _select_excerpts(
    sources: Collection[EvidenceSource],
    evidence: Evidence,
    cited_sources: Collection[EvidenceSource],
    remaining_length: int,
) -> dict[EvidenceSource, str]:
    """Return excerpts that fit in `remaining_length`: the question and `cited_sources` first, then newest first."""

    def rank_source(source: EvidenceSource) -> tuple[bool, bool, int]:
        is_question = source.position >= evidence.turn_start and source.origin is SourceOrigin.PERSON
        return not (is_question or source in cited_sources), source.origin is SourceOrigin.CONTEXT, -source.position

    excerpts_by_source: dict[EvidenceSource, str] = {}
    step_ids: set[str] = set()
    for source in sorted(sources, key=rank_source):
        extended_step_ids = step_ids | {source.id} if source.part else step_ids
        if remaining_length >= MIN_EXCERPT_LENGTH + LABEL_LENGTH and len(extended_step_ids) <= MAX_STEP_COUNT:
            excerpts_by_source[source] = truncate_by_relevance(
                source.text, min(MAX_EXCERPT_LENGTH, remaining_length - LABEL_LENGTH), query=evidence.reply.content
            )
            remaining_length -= len(excerpts_by_source[source]) + LABEL_LENGTH
            step_ids = extended_step_ids
    return excerpts_by_source


def _select_sections(
    sections: Sequence[EvidenceSource], evidence: Evidence, cited_sources: Collection[EvidenceSource], limit: int
) -> tuple[str, int]:
    """Return `sections` reduced to at most `limit` characters, and the number of sections included in full.

    The preamble and the pinned sections are required. The others are added cited first, then by relevance.
    """
    if sum(len(section.text) for section in sections) <= limit:
        return "".join(section.text for section in sections), len(sections)
    required_indexes = [
        index for index, section in enumerate(sections) if section.offset == 0 or _is_pinned(section, evidence)
    ]
    scores = _score_sections(sections, evidence)
    optional_indexes = sorted(
        set(range(len(sections))) - set(required_indexes),
        key=lambda index: (sections[index] not in cited_sources, -scores[index], index),
    )
    marker_length = len(_format_omitted_sections(len(sections))) + 1
    texts_by_index: dict[int, str] = {}
    remaining_length = limit - marker_length
    # Required sections share two thirds of the limit, shortest first, so a long preamble cannot displace the others.
    reserved_length = remaining_length * 2 // 3 if optional_indexes else remaining_length
    for processed_count, index in enumerate(sorted(required_indexes, key=lambda index: len(sections[index].text))):
        max_length = reserved_length // (len(required_indexes) - processed_count) - marker_length
        if max_length > 0:
            texts_by_index[index] = truncate_by_relevance(
                sections[index].text, max_length, query=evidence.reply.content
            )
            reserved_length -= len(texts_by_index[index]) + marker_length
            remaining_length -= len(texts_by_index[index]) + marker_length
    for rank, index in enumerate(optional_indexes):
        text, max_length = sections[index].text, min(remaining_length - marker_length, limit // 2)
        if len(text) <= max_length or (rank < 3 and max_length >= MIN_EXCERPT_LENGTH):
            texts_by_index[index] = truncate_by_relevance(text, max_length, query=evidence.reply.content)
            remaining_length -= len(texts_by_index[index]) + marker_length
    parts, previous_index = [], -1
    for index in [*sorted(texts_by_index), len(sections)]:
        parts += [
            _format_omitted_sections(index - previous_index - 1) if index > previous_index + 1 else "",
            texts_by_index.get(index, ""),
        ]
        previous_index = index
    return "".join(parts), sum(text == sections[index].text for index, text in texts_by_index.items())


def _format_omitted_sections(count: int) -> str:
    return f"\n[… {count} section(s) left out …]\n"


def _score_sections(sections: Sequence[EvidenceSource], evidence: Evidence) -> list[float]:
    """Score each prompt section by its shared terms, weighted by inverse frequency and normalized by length."""
    user_texts = [
        source.text[:MAX_EXCERPT_LENGTH] for source in evidence.turn_sources if source.origin is SourceOrigin.PERSON
    ]
    weights = dict.fromkeys(
        extract_terms(" ".join(user_texts + [call.name for call in evidence.calls])), CONTEXT_WEIGHT
    )
    weights |= {term: PAIR_WEIGHT if " " in term else WORD_WEIGHT for term in extract_terms(evidence.reply.content)}
    section_terms = [extract_section_terms(section.text) for section in sections]
    overlaps = [terms.intersection(weights) for terms in section_terms]
    section_count_by_term = Counter(term for overlap in overlaps for term in overlap)
    return [
        math.fsum(weights[term] * math.log(1 + len(overlaps) / section_count_by_term[term]) for term in overlap)
        / math.sqrt(len(terms) + 50)
        for terms, overlap in zip(section_terms, overlaps, strict=True)
    ]

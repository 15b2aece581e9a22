"""Build a reply's receipt: each checkable value, with its status and its sources in the evidence."""

from collections import defaultdict
from itertools import islice

from rationale.evidence.budget import exceeds_turn_budget
from rationale.evidence.collect import Evidence
from rationale.evidence.index import EvidenceHit
from rationale.evidence.sources import EvidenceSource, SourceOrigin
from rationale.evidence.truncation import MAX_EXCERPT_LENGTH
from rationale.grounding import quantities
from rationale.grounding.arithmetic import SearchResult, calculate_tolerance, search_computations
from rationale.grounding.claims import extract_claims
from rationale.grounding.date_arithmetic import TemporalDeriver
from rationale.grounding.date_plausibility import TemporalPlausibilitySearch
from rationale.grounding.disambiguation import resolve_ambiguous_claim
from rationale.grounding.entries import Derivation, ReceiptEntry
from rationale.grounding.layout import ReplyLayout, is_money
from rationale.grounding.lookup import find_claim_hits, score_hits
from rationale.grounding.non_claims import find_relayed_error_start
from rationale.grounding.operands import build_operand, sum_operands
from rationale.grounding.plausibility import PlausibilitySearch
from rationale.grounding.records import ReplyContext
from rationale.grounding.refutation import Refuter, build_operand_conflict, is_miscalculation
from rationale.grounding.stated_arithmetic import evaluate_equation, evaluate_row_formula, list_total_items
from rationale.schemas import ReceiptLine, UnverifiableReason, ValueStatus
from rationale.values.parser import NUMERIC_KINDS, ParsedValue, ValueKey, ValueKind

# A long table can have thousands of unmatched values. Those past these limits get no search and become UNVERIFIABLE.
MAX_SEARCHES, MAX_FAILED_SEARCHES = 400, 60
MAX_PASSES = 5
# The recursion limit for a value that depends on one computed in an earlier reply or tool call.
MAX_DERIVATION_DEPTH = 2
MAX_RECHECKED_CALLS = 3
# Numbers up to this value occur in almost any evidence, so a match alone is not significant.
MAX_COMMON_NUMBER = 31
UNREAD_EXCERPT_LENGTH = 30

# The entries of earlier replies while one receipt is built, keyed by (source position, `max_depth`).
ReceiptEntryCache = dict[tuple[int, int], list[ReceiptEntry]]


def receipt_for(evidence: Evidence) -> list[ReceiptLine]:
    return [entry.to_receipt_line() for entry in build_receipt_entries(evidence)]


def build_receipt_entries(
    evidence: Evidence, max_depth: int = MAX_DERIVATION_DEPTH, cache: ReceiptEntryCache | None = None
) -> list[ReceiptEntry]:
    """Return an entry for each definite or significant claim in `evidence.reply`, in order.

    Each claim is first looked up in the evidence. Those with no match, or a possibly coincidental one, are then derived
    from other values. `max_depth` and `cache` serve the recursion into earlier replies and tool inputs.
    """
    if exceeds_turn_budget([evidence.reply.content]):
        return [_build_unread_entry(evidence.reply.content)]
    cache = {} if cache is None else cache
    claims = [resolve_ambiguous_claim(claim, evidence) for claim in extract_claims(evidence.reply.content)]
    context = ReplyContext(evidence, claims, needs_statuses=max_depth == MAX_DERIVATION_DEPTH)
    entries = [_lookup_claim(claim, context) for claim in context.claims]
    if max_depth:
        _derive_tool_inputs(entries, evidence, max_depth)
    if any(map(_needs_derivation, entries)):
        resolver = _EntryResolver(entries, context, max_depth, cache)
        resolver.derive_entries()
        if context.needs_statuses:
            resolver.classify_remaining_entries()
    return [entry for entry in entries if entry.claim.is_definite or entry.is_significant]


def _build_unread_entry(reply: str) -> ReceiptEntry:
    """Return the only entry of a reply that is too large to be read. It spans the reply's first characters."""
    claim = ParsedValue(ValueKind.NUMBER, 0, UNREAD_EXCERPT_LENGTH, (("unread", ""),))
    return ReceiptEntry(claim, reply[: claim.end], ValueStatus.UNVERIFIABLE, reason=UnverifiableReason.LIMIT)


class _EntryResolver:
    """The derivation of one reply's unmatched values, and the final status of those that have none."""

    def __init__(
        self, entries: list[ReceiptEntry], context: ReplyContext, max_depth: int, cache: ReceiptEntryCache
    ) -> None:
        self._entries, self._context, self._max_depth, self._cache = entries, context, max_depth, cache
        self._temporal_deriver = TemporalDeriver(entries, context)
        self._layout = ReplyLayout(context.evidence.reply.content, entries)
        self._computed_entries: dict[tuple[ValueKey, bool], ReceiptEntry] = {}
        self._search_count = 0
        self._failed_entries: set[ReceiptEntry] = set()
        # Those that a computation fits, but too unlikely a one to confirm them.
        self._possible_entries: set[ReceiptEntry] = set()

    def derive_entries(self) -> None:
        # Unsupported entries come first. For a supported entry, a derivation can only improve the explanation.
        pending_entries = sorted(
            filter(_needs_derivation, self._entries),
            key=lambda entry: (entry.is_supported, not entry.claim.is_definite),
        )
        for _ in range(MAX_PASSES):  # A derived value can be an operand of an earlier or a later claim.
            for entry in pending_entries:
                if derivation := self._derive_from_reply(entry) or self._search_derivation(entry):
                    entry.apply_derivation(derivation)
                    self._failed_entries.discard(entry)
                    self._computed_entries.setdefault(_build_repetition_key(entry.claim), entry)
            if not any(entry.computation for entry in pending_entries):
                break
            pending_entries = [entry for entry in pending_entries if not entry.is_supported]

    def classify_remaining_entries(self) -> None:
        """Leave an entry UNSUPPORTED only with proof: a conflict, or a plain value that complete evidence lacks."""
        evidence, refuter = self._context.evidence, Refuter(self._entries, self._context, self._layout)
        remaining_entries = []
        for entry in (entry for entry in self._entries if not entry.is_supported and entry.claim.is_definite):
            was_searched = entry in self._failed_entries
            is_refutable = was_searched and not entry.conflict
            if entry.claim.kind == ValueKind.DAY:
                entry.claim.is_definite = was_searched and self._temporal_deriver.can_disprove_weekday(entry.claim)
            elif is_refutable and (conflict := refuter.find_conflict(entry, entry in self._possible_entries)):
                entry.apply_conflict(conflict)
            remaining_entries.append(entry)
        # A value that is repeated has the same status at each mention.
        refuted_keys = {entry.claim.keys[0] for entry in remaining_entries if entry.conflict}
        result_keys = {
            entry.claim.keys[0]
            for entry in remaining_entries
            if entry in self._possible_entries or refuter.is_offered_as_result(entry.claim)
        }
        numeric_search = PlausibilitySearch(self._entries, self._context, self._layout)
        temporal_search = TemporalPlausibilitySearch(self._entries, self._context, self._temporal_deriver)

        def is_derivable(claim: ParsedValue) -> bool:
            return temporal_search.is_derivable(claim) or (
                claim.kind in NUMERIC_KINDS and numeric_search.is_derivable(claim)
            )

        error_start = find_relayed_error_start(evidence.reply.content)
        for entry in remaining_entries:
            if entry.claim.keys[0] in refuted_keys:
                continue
            if entry not in self._failed_entries:
                entry.mark_unverifiable(UnverifiableReason.LIMIT)
            elif not evidence.is_complete or (entry.claim.start >= error_start and not evidence.calls):
                entry.mark_unverifiable(UnverifiableReason.EVIDENCE_MISSING)
            elif entry.claim.keys[0] in result_keys or is_derivable(entry.claim):
                result_keys.add(entry.claim.keys[0])
                entry.mark_unverifiable(UnverifiableReason.NOT_CONFIRMED)

    def _derive_from_reply(self, entry: ReceiptEntry) -> Derivation | None:
        """Derive `entry` without a search, from the reply's own arithmetic. A mismatch sets `entry.conflict`."""
        claim, layout = entry.claim, self._layout
        if claim.kind not in NUMERIC_KINDS or not claim.is_definite or entry.status == ValueStatus.FOUND:
            return None
        tolerance = calculate_tolerance(claim, layout.text)
        expected = evaluate_equation(entry, layout) or evaluate_row_formula(entry, layout)
        if expected and abs(abs(expected.number) - claim.number) <= tolerance:
            return expected.to_derivation()
        if expected and is_miscalculation(claim, expected):
            entry.apply_conflict(build_operand_conflict(entry, expected))
            return None
        if items := list_total_items(entry, layout):
            total = sum_operands([build_operand(item) for item in items])
            if abs(total.number - claim.number) <= tolerance:
                return total.to_derivation()
        if not entry.is_supported and (first_mention := self._computed_entries.get(_build_repetition_key(claim))):
            return Derivation(first_mention.computation, first_mention.spans)
        return None

    def _search_derivation(self, entry: ReceiptEntry) -> Derivation | None:
        is_past_limit = len(self._failed_entries) >= MAX_FAILED_SEARCHES and entry not in self._failed_entries
        if entry.conflict or is_past_limit or self._search_count >= MAX_SEARCHES:
            return None
        self._search_count += 1
        self._failed_entries.add(entry)
        derivation, is_possible = _derive_entry(entry, self._entries, self._context, self._temporal_deriver)
        if is_possible:
            self._possible_entries.add(entry)
        return derivation or _find_earlier_derivation(entry, self._context.evidence, self._max_depth, self._cache)


def _build_repetition_key(claim: ParsedValue) -> tuple[ValueKey, bool]:
    return claim.keys[0], is_money(claim) or claim.kind == ValueKind.NUMBER


def _lookup_claim(claim: ParsedValue, context: ReplyContext) -> ReceiptEntry:
    """Return the entry for `claim` from a direct or rounded match, without searching for a computation."""
    evidence, reply = context.evidence, context.evidence.reply.content
    entry = ReceiptEntry(claim, reply[claim.start : claim.end], ValueStatus.UNSUPPORTED)
    hits = find_claim_hits(claim, evidence)
    entry.is_significant = (
        bool(hits) and claim.kind not in NUMERIC_KINDS and (claim.is_definite or _is_distinctive(claim, entry.raw_text))
    )
    if claim.kind in NUMERIC_KINDS:
        scores = score_hits(hits, claim, reply, context.named_nodes)
        if claim.kind == ValueKind.COUNT and not any(scores) and quantities.exceeds_list_length(claim, context):
            # The turn's list contradicts the count, so an unrelated equal number in an older result is no support.
            hits = [
                hit for hit in hits if hit.source.origin is SourceOrigin.PERSON or hit.position >= evidence.turn_start
            ]
            claim.is_definite, scores = True, [0.0] * len(hits)
        entry.is_significant = any(scores) or (
            bool(hits) and (claim.number > MAX_COMMON_NUMBER or claim.resolution < 1)
        )
        hits = _select_best_hits(claim, hits, scores)
    elif claim.kind == ValueKind.TIME and len(hits) > 1 and hits[0].source.origin is SourceOrigin.RESULT:
        hits = [hit for hit in hits if hit.source.is_external]
        scores = score_hits(hits, claim, reply, context.named_nodes)
        hits = [hits[scores.index(max(scores))]]
    if hits:
        entry.hit, entry.spans = hits[0], (hits[0].span,)
        entry.status = ValueStatus.FOUND if hits[0].source.is_external else ValueStatus.CHOSEN
    elif (
        claim.kind in NUMERIC_KINDS
        and claim.is_definite
        and (derivation := quantities.derive_rounded_value(claim, evidence))
    ):
        entry.apply_derivation(derivation)
    return entry


def _select_best_hits(claim: ParsedValue, hits: list[EvidenceHit], scores: list[float]) -> list[EvidenceHit]:
    """Rank `hits`: the agent's tool input if the number first occurs there, otherwise external hits by `scores`."""
    scored_hits = zip(scores, hits, strict=True)
    candidates = [
        (score, hit)
        for score, hit in scored_hits
        if score or not any(scores) or hit.source.origin is SourceOrigin.PERSON
    ]
    if candidates and not (first_hit := candidates[0][1]).source.is_external:
        return [hit for hit in hits if hit.position < first_hit.position and claim.number > MAX_COMMON_NUMBER] or [
            first_hit
        ]
    input_step_ids = {
        hit.source.id for hit in hits if not hit.source.is_external
    }  # These calls' results echo their input.
    candidates.sort(key=lambda candidate: (candidate[1].source.id in input_step_ids, -candidate[0]))
    return [hit for _, hit in candidates if hit.source.is_external]


def _derive_tool_inputs(entries: list[ReceiptEntry], evidence: Evidence, max_depth: int) -> None:
    """Change a CHOSEN tool input to COMPUTED if it can be derived from the data that preceded the call.

    The call's output is excluded, because it depends on the input. Operands from the prompt are excluded, because the
    agent chooses which of the prompt's rates to apply.
    """
    entries_by_call: dict[EvidenceSource, list[ReceiptEntry]] = defaultdict(list)
    for entry in entries:
        if entry.hit and entry.status == ValueStatus.CHOSEN and entry.claim.kind in NUMERIC_KINDS:
            entries_by_call[entry.hit.source].append(entry)
    for call, chosen_entries in islice(entries_by_call.items(), MAX_RECHECKED_CALLS):
        prior_evidence = evidence.truncate_at(call.position)
        # The operands may be in the call's input or in the reply. The reply's derivation takes precedence.
        derivations_by_key: dict[ValueKey, Derivation] = {}
        for text in (evidence.reply.content, call.text[:MAX_EXCERPT_LENGTH]):
            if all(entry.claim.keys[0] in derivations_by_key for entry in chosen_entries):
                break
            other_entries = build_receipt_entries(prior_evidence.copy_with_reply(text), max_depth - 1)
            for other in filter(_is_computed_from_data, other_entries):
                derivations_by_key.setdefault(other.claim.keys[0], Derivation(other.computation, other.spans))
        for entry in chosen_entries:
            if derivation := derivations_by_key.get(entry.claim.keys[0]):
                entry.status = ValueStatus.COMPUTED
                entry.apply_derivation(derivation)


def _is_computed_from_data(entry: ReceiptEntry) -> bool:
    origins = {span.source.origin for span in entry.spans}
    return (
        entry.status == ValueStatus.COMPUTED and bool(origins) and origins <= {SourceOrigin.RESULT, SourceOrigin.PERSON}
    )


def _is_distinctive(claim: ParsedValue, raw_text: str) -> bool:
    """Return whether a match of the indefinite `claim` is unlikely to be an ordinary word."""
    return (
        claim.kind != ValueKind.ID
        or (len(raw_text) >= 6 and not claim.get_key_values("typed"))
        or not raw_text.isalpha()
    )


def _needs_derivation(entry: ReceiptEntry) -> bool:
    """Return whether `entry` has no source, or only a possibly coincidental match that a derivation could replace."""
    return entry.status not in (ValueStatus.FOUND, ValueStatus.COMPUTED) or (
        entry.claim.kind in NUMERIC_KINDS and not entry.is_significant
    )


def _derive_entry(
    entry: ReceiptEntry, entries: list[ReceiptEntry], context: ReplyContext, temporal_deriver: TemporalDeriver
) -> SearchResult:
    """Try the derivations that apply to the kind and status of `entry`. A possible subset count becomes indefinite."""
    claim = entry.claim
    if claim.kind == ValueKind.LINK:
        return SearchResult(_derive_link(entry, context.evidence))
    if claim.kind not in NUMERIC_KINDS:
        return SearchResult(temporal_deriver.find_derivation(claim))
    is_count = claim.kind in (ValueKind.COUNT, ValueKind.NUMBER) and claim.resolution == 1
    if is_count and (derivation := quantities.derive_count(claim, context, lenient=not entry.is_supported)):
        return SearchResult(derivation)
    if claim.kind == ValueKind.COUNT and not entry.is_supported and quantities.can_be_subset_count(claim, context):
        claim.is_definite = False
    if not claim.is_definite or (entry.status == ValueStatus.FOUND and claim.kind != ValueKind.AMOUNT):
        return SearchResult()
    if entry.is_supported:
        return search_computations(claim, entries, context, strict=entry.status == ValueStatus.FOUND)
    if claim.kind == ValueKind.AMOUNT and not claim.number:
        return SearchResult(Derivation("nothing to pay"))
    derivation = temporal_deriver.find_derivation(claim) or quantities.derive_converted_value(claim, entries, context)
    return SearchResult(derivation) if derivation else search_computations(claim, entries, context)


def _derive_link(entry: ReceiptEntry, evidence: Evidence) -> Derivation | None:
    """Derive a link as a URL in `evidence` followed by an ID in `evidence`."""
    hits_by_key_name = {
        name: [hit for key in entry.claim.implied_keys[::-1] if key[0] == name for hit in evidence.find_hits(key)[:1]]
        for name in ("link", "id", "digits")
    }
    url, id_hits = entry.claim.keys[0][1], hits_by_key_name["id"] + hits_by_key_name["digits"]
    for base_hit in hits_by_key_name["link"]:
        for id_hit in id_hits:
            url_prefix = url.removesuffix(id_hit.span.text.lower())
            if url_prefix != url and evidence.find_hits(("link", url_prefix.rstrip("/=#"))):
                return Derivation(f"{base_hit.span.text} with {id_hit.span.text}", (base_hit.span, id_hit.span))
    return None


def _find_earlier_derivation(
    entry: ReceiptEntry, evidence: Evidence, max_depth: int, cache: ReceiptEntryCache
) -> Derivation | None:
    """Return the derivation that the same value had in earlier agent text. Repetition alone is not support."""
    if entry.is_supported or not entry.claim.is_definite or not max_depth:
        return None
    key = entry.claim.keys[0]
    agent_hits = [
        hit
        for hit in evidence.index.find_hits(key, evidence.visible_count, in_agent_text=True)
        if hit.source.text != evidence.reply.content
    ]
    for hit in {hit.position: hit for hit in agent_hits[:2] + agent_hits[-1:]}.values():
        if (cache_key := (hit.position, max_depth)) not in cache:
            prior_evidence = evidence.copy_with_reply(hit.source.text).truncate_at(hit.position)
            cache[cache_key] = build_receipt_entries(prior_evidence, max_depth - 1, cache)
        for other_entry in cache[cache_key]:
            if (
                other_entry.claim.keys[0] == key
                and other_entry.claim.kind == entry.claim.kind
                and other_entry.computation
            ):
                return Derivation(other_entry.computation, other_entry.spans)
    return None

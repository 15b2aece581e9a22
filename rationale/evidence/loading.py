"""Load the evidence of stored replies, reading no more of a conversation than their windows hold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from conversations.db.batching import iter_batches
from conversations.models import Conversation, Message
from conversations.schemas import Transcript
from conversations.selectors import count_messages_before, load_transcript_range, load_transcripts
from rationale.evidence.collect import Evidence, evidence_for
from rationale.evidence.window import calculate_window_start, exceeds_limit

CONVERSATION_BATCH_SIZE = 25
REPLIES_PER_GROUP = 500


class ReplyEvidence(NamedTuple):
    conversation: Conversation
    reply: Message
    evidence: Evidence


def load_evidence(replies: Mapping[Conversation, Sequence[Message]]) -> Iterator[ReplyEvidence]:
    """Yield the evidence of each of `replies`, grouped by conversation and in message order."""
    for conversation, transcript, reply_ids in _load_transcripts(replies):
        rows = {reply.external_id: reply for reply in replies[conversation]}
        for evidence in evidence_for(transcript, reply_ids, conversation.agent.pinned_sections):
            yield ReplyEvidence(conversation, rows[evidence.reply.external_id], evidence)


def _load_transcripts(
    replies: Mapping[Conversation, Sequence[Message]],
) -> Iterator[tuple[Conversation, Transcript, list[str]]]:
    """Yield transcripts of bounded length, each with the external IDs of the `replies` whose windows it contains."""
    for batch in iter_batches(replies, CONVERSATION_BATCH_SIZE):
        full_transcripts = load_transcripts(
            [conversation.pk for conversation in batch if not exceeds_limit(conversation.message_count)]
        )
        for conversation in batch:
            if conversation.pk in full_transcripts:
                yield (
                    conversation,
                    full_transcripts.pop(conversation.pk)[1],
                    [row.external_id for row in replies[conversation]],
                )
                continue
            rows = sorted(replies[conversation], key=lambda row: (row.created_at, row.pk))
            for first_index, last_index, reply_ids in _iter_reply_groups(rows):
                yield (
                    conversation,
                    load_transcript_range(conversation, calculate_window_start(first_index), last_index + 1)[1],
                    reply_ids,
                )


def _iter_reply_groups(rows: Sequence[Message]) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first and last message index, and the external IDs, of each group of neighbouring `rows`."""
    for batch in iter_batches(rows, REPLIES_PER_GROUP):
        first_index, last_index = count_messages_before(batch[0]), count_messages_before(batch[-1])
        if not exceeds_limit(last_index - first_index):
            yield first_index, last_index, [row.external_id for row in batch]
        else:
            yield from _iter_reply_groups(batch[: len(batch) // 2])
            yield from _iter_reply_groups(batch[len(batch) // 2 :])

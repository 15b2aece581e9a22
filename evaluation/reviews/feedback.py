"""Record end users' thumbs-up and thumbs-down feedback."""

from collections.abc import Iterable
from datetime import datetime

from conversations.db.transactions import open_write_transaction
from conversations.exceptions import InputTooLargeError
from conversations.ingestion.admission import build_redactor
from conversations.models import Conversation, Message
from conversations.schemas import InputSchema
from evaluation.judging.snapshots import get_conversation_lock_name, refresh_snapshot
from evaluation.models import Feedback, Rating
from evaluation.reviews.fields import NoteText
from evaluation.schemas import OutputSchema

MAX_FEEDBACK_PER_REPLY = 50


class FeedbackInput(InputSchema):
    rating: Rating
    comment: NoteText = ""


class FeedbackView(OutputSchema):
    id: str
    conversation_id: str
    message_id: str | None
    rating: Rating
    comment: str
    created_at: datetime


def select_negative_feedback(feedback: Iterable[Feedback]) -> list[Feedback]:
    """Return the thumbs-down entries that are the latest on their reply.

    `feedback` must belong to one conversation and be sorted oldest first.
    """
    latest_by_message_id = {entry.message_id: entry for entry in feedback}
    negative_feedback = [entry for entry in latest_by_message_id.values() if entry.rating == Rating.DOWN]
    return sorted(negative_feedback, key=lambda entry: entry.pk)


def record_feedback(conversation: Conversation, reply: Message | None, submission: FeedbackInput) -> Feedback:
    """Store `submission` for `reply`, unless it repeats the latest feedback.

    The latest feedback on a reply takes effect, and a thumbs down flags the conversation for review.
    """
    submission = submission.model_copy(
        update={"comment": build_redactor(conversation.agent).redact_text(submission.comment)}
    )
    with open_write_transaction(get_conversation_lock_name(conversation)):
        history = list(conversation.feedback.filter(message=reply).order_by("pk"))
        if history and (history[-1].rating, history[-1].comment) == (submission.rating, submission.comment):
            return history[-1]
        if len(history) >= MAX_FEEDBACK_PER_REPLY:
            raise InputTooLargeError(f"a reply takes feedback at most {MAX_FEEDBACK_PER_REPLY} times")
        feedback = conversation.feedback.create(message=reply, **submission.model_dump())
        refresh_snapshot(conversation)
        return feedback

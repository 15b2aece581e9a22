from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.auth.permissions import Access, get_access
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.models import Conversation, Message, Scope
from conversations.schemas import AgentSlug, ExternalId, Role
from evaluation.models import Feedback
from evaluation.reviews.feedback import FeedbackInput, FeedbackView, record_feedback
from evaluation.reviews.filters import FeedbackFilter
from evaluation.schemas import Id


class NewFeedback(FeedbackInput):
    """Feedback on a reply. If no message is named, it applies to the conversation's last reply."""

    conversation: ExternalId | None = Field(None, description="The sender's id, or the id that the chat API returned.")
    agent: AgentSlug | None = Field(None, description="Required only if several agents use that conversation id.")
    message: ExternalId | None = Field(None, description="The reply's external id.")
    conversation_id: Id | None = Field(None, description="Compass's id, for callers with the `read` scope.")
    message_id: Id | None = None

    def find_conversation(self, access: Access) -> Conversation:
        # Primary keys are guessable, so a key without the read scope, such as a frontend's, must send the external ID.
        id_filter = {"pk": self.conversation_id} if self.conversation_id else {"messages": self.message_id}
        if not self.conversation and not (any(id_filter.values()) and access.has_scope(Scope.READ)):
            raise InvalidInputError("conversation: give the conversation's own id")
        conversations = access.filter_queryset(Conversation.objects.select_related("agent"))
        conversations = (
            conversations.filter(external_id=self.conversation)
            if self.conversation
            else conversations.filter(**id_filter)
        )
        matches = list((conversations.filter(agent__slug=self.agent) if self.agent else conversations)[:2])
        if len(matches) > 1:
            raise InvalidInputError("agent: more than one agent has a conversation with this id, so name it")
        if not matches:
            raise NotFound("There is no such conversation.")
        return matches[0]

    def find_reply(self, conversation: Conversation) -> Message | None:
        identifiers = {"external_id": self.message, "pk": self.message_id}
        id_filter = {field: value for field, value in identifiers.items() if value}
        reply = conversation.messages.filter(role=Role.ASSISTANT, **id_filter).order_by("created_at", "pk").last()
        if id_filter and reply is None:
            raise NotFound("The conversation has no such reply.")
        return reply


class FeedbackViewSet(ReadViewSet):
    queryset: QuerySet[Feedback] = Feedback.objects.all()
    agent_path = "conversation__agent"
    filterset_class = FeedbackFilter
    write_scope = Scope.CHAT

    @extend_schema(responses=build_page_schema(FeedbackView))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response([FeedbackView.from_row(row) for row in self.get_page_rows()])

    @extend_schema(request=NewFeedback, responses={201: FeedbackView})
    def create(self, request: Request) -> Response:
        """Record an end user's thumbs up or down. A thumbs down adds the conversation to the review queue."""
        with add_error_context():
            body = NewFeedback.model_validate(request.data)
        conversation = body.find_conversation(get_access(request))
        feedback_input = FeedbackInput(rating=body.rating, comment=body.comment)
        feedback = record_feedback(conversation, body.find_reply(conversation), feedback_input)
        return Response(FeedbackView.from_row(feedback), status=201)

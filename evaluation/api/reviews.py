from typing import Self

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from pydantic import Field, RootModel, model_validator
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.auth.permissions import get_access
from conversations.models import Conversation, Scope
from evaluation.api.requests import parse_request_body
from evaluation.models import Review
from evaluation.reviews.classification import (
    MAX_CONVERSATIONS_PER_CLASSIFICATION,
    ReviewInput,
    ReviewView,
    classify_conversations,
)
from evaluation.reviews.filters import ReviewFilter
from evaluation.schemas import Id


class NewReview(ReviewInput):
    conversation_id: Id | None = None
    conversation_ids: list[Id] = Field(
        default_factory=list,
        max_length=MAX_CONVERSATIONS_PER_CLASSIFICATION,
        description="To classify several at once.",
    )

    @model_validator(mode="after")
    def _validate_conversation_ids(self) -> Self:
        if bool(self.conversation_id) == bool(self.conversation_ids):
            raise ValueError("give either conversation_id or conversation_ids")
        return self


class StoredReviews(RootModel[ReviewView | list[ReviewView]]):
    """One review, or a list if the request used `conversation_ids`."""


class ReviewViewSet(ReadViewSet):
    queryset: QuerySet[Review] = Review.objects.all()
    agent_path = "conversation__agent"
    filterset_class = ReviewFilter
    write_scope = Scope.REVIEW
    write_scope_can_read = True

    @extend_schema(responses=build_page_schema(ReviewView))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response([ReviewView.from_row(row) for row in self.get_page_rows()])

    @extend_schema(request=NewReview, responses={201: StoredReviews})
    def create(self, request: Request) -> Response:
        """Classify conversations. An actionable review creates a punchlist item unless it has an `item_id`."""
        access = get_access(request)
        body = parse_request_body(request, NewReview)
        conversation_ids = {int(body.conversation_id)} if body.conversation_id else set(map(int, body.conversation_ids))
        conversations = [*access.filter_queryset(Conversation.objects.filter(pk__in=conversation_ids)).order_by("pk")]
        if missing_ids := conversation_ids - {row.pk for row in conversations}:
            raise NotFound(f"There is no conversation {min(missing_ids)}.")
        reviews = [
            ReviewView.from_row(row) for row in classify_conversations(conversations, body, reviewer=access.name)
        ]
        return Response(reviews if body.conversation_ids else reviews[0], status=201)

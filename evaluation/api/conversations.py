from datetime import datetime

from django.db.models import Q, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import remove_query_param, replace_query_param

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.auth.permissions import get_access
from conversations.filters import MAX_ID
from conversations.models import Conversation, Scope
from evaluation.api.requests import parse_request_body
from evaluation.casefiles.selectors import (
    MESSAGES_PER_PAGE,
    SUMMARY_COLUMNS,
    CaseFile,
    ConversationSummary,
    load_case_file,
)
from evaluation.casefiles.slices import Slice
from evaluation.erasure.services import erase_conversations
from evaluation.reviews.replay_cases import Replay, ReplayCaseView, create_replay_case


class MessagePageQuerySerializer(serializers.Serializer):
    offset = serializers.IntegerField(min_value=0, max_value=2**31, default=0, help_text="Messages to skip.")
    after_time = serializers.DateTimeField(required=False, help_text="Set by `messages_next`.")
    after_id = serializers.IntegerField(min_value=0, max_value=MAX_ID, default=0, help_text="Set by `messages_next`.")


def _build_later_message_filter(created_at: datetime, pk: int) -> Q:
    return Q(created_at__gte=created_at) & (Q(created_at__gt=created_at) | Q(pk__gt=pk))


class ConversationViewSet(ReadViewSet):
    queryset: QuerySet[Conversation] = Conversation.objects.select_related("agent", "snapshot")
    filterset_class = Slice
    write_scope = Scope.ADMIN

    @extend_schema(responses=build_page_schema(ConversationSummary))
    def list(self, request: Request) -> Response:
        """List conversations, most recently active first.

        With `signal`, `family`, `unreviewed=true`, `tool` or `section`, the most recently created comes first.
        A run's conversations are in case order.
        """
        rows = self.filter_queryset(self.get_queryset()).values("sort_key", *SUMMARY_COLUMNS)
        return self.get_paginated_response([ConversationSummary(**row) for row in self.paginate_queryset(rows) or []])

    @extend_schema(parameters=[MessagePageQuerySerializer], responses=CaseFile)
    def retrieve(self, request: Request, pk: str) -> Response:
        """Return the conversation's case file."""
        query = MessagePageQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        conversation, page = self.get_object(), query.validated_data
        start_filter = (
            _build_later_message_filter(page["after_time"], page["after_id"]) if "after_time" in page else None
        )
        case_file = load_case_file(conversation, page["offset"], MESSAGES_PER_PAGE, start_filter=start_filter)
        if len(case_file.messages) == MESSAGES_PER_PAGE:
            # Link by sort key: a late or expired message would shift an offset.
            last_message = case_file.messages[-1]
            if conversation.messages.filter(
                _build_later_message_filter(last_message.created_at, int(last_message.id))
            ).exists():
                url = replace_query_param(
                    remove_query_param(request.build_absolute_uri(), "offset"), "after_id", last_message.id
                )
                case_file.messages_next = replace_query_param(url, "after_time", last_message.created_at.isoformat())
        return Response(case_file)

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        """Permanently erase the conversation and all data derived from it. Turns sent to it later are dropped."""
        erase_conversations(Conversation.objects.filter(pk=self.get_object().pk), erased_by=get_access(request).name)
        return Response(status=204)

    @extend_schema(request=Replay, responses={201: ReplayCaseView})
    @action(["post"], detail=True, url_path="replay", url_name="replay", write_scope=Scope.REVIEW)
    def create_replay(self, request: Request, pk: str) -> Response:
        """Create a case from the conversation, in its agent's `replays` batch."""
        case, warnings = create_replay_case(self.get_object(), parse_request_body(request, Replay))
        return Response(ReplayCaseView.from_version(case, warnings=warnings), status=201)

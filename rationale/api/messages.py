from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.models import Message, Scope
from rationale.filters import MessageFilter
from rationale.replies import ShownMessage, load_shown_message, serialize_messages
from rationale.services import explain_on_request


class MessageViewSet(ReadViewSet):
    """Messages across conversations, the newest first, each with its Why."""

    queryset: QuerySet[Message] = Message.objects.select_related("grounding")
    filterset_class = MessageFilter
    write_scope = Scope.REVIEW

    @extend_schema(responses=build_page_schema(ShownMessage))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response(serialize_messages(self.get_page_rows()))

    @extend_schema(responses=ShownMessage)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(serialize_messages([self.get_object()])[0])

    @extend_schema(request=None, responses=ShownMessage)
    @action(detail=True, methods=["post"])
    def explain(self, request: Request, pk: str) -> Response:
        """Explain this reply now, if it has no Why yet."""
        explain_on_request(reply := self.get_object())
        return Response(load_shown_message(reply.pk))

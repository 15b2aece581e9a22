import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.filters import AgentFilterSet, IdFilter
from conversations.models import Trace
from conversations.selectors import WholeTrace, serialize_traces


class TraceFilter(AgentFilterSet):
    conversation = IdFilter("conversation_id")
    trace_id = django_filters.CharFilter(strip=False)


class TraceViewSet(ReadViewSet):
    """Traces with their prompts and steps in full."""

    queryset: QuerySet[Trace] = Trace.objects.all()
    filterset_class = TraceFilter

    @extend_schema(responses=build_page_schema(WholeTrace))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response(serialize_traces(self.get_page_rows()))

    @extend_schema(responses=WholeTrace)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(serialize_traces([self.get_object()])[0])

"""Endpoints that list verdicts and snapshots, and judge a conversation on demand."""

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django_filters import BooleanFilter, CharFilter, ChoiceFilter
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.auth.permissions import get_access
from conversations.filters import AgentFilterSet, IdFilter
from conversations.models import Conversation, Scope
from conversations.schemas import InputSchema
from evaluation.api.requests import get_referenced_object, parse_request_body
from evaluation.checks.results import Evaluator, Result
from evaluation.judging.schemas import SnapshotView, VerdictView
from evaluation.judging.services import judge_against_case, rejudge_conversation
from evaluation.models import Case, Criterion, Layer, Signal, Snapshot, Verdict
from evaluation.schemas import Id, OutputSchema


class VerdictFilter(AgentFilterSet):
    conversation_id = IdFilter("conversation")
    run_id = IdFilter("conversation__attempt__run")
    criterion = CharFilter(method="filter_by_criterion")
    layer = ChoiceFilter(choices=Layer.choices)
    evaluator = ChoiceFilter(choices=Evaluator.choices)
    result = ChoiceFilter(choices=Result.choices)
    current = BooleanFilter()

    def filter_by_criterion(self, verdicts: QuerySet[Verdict], name: str, slug: str) -> QuerySet[Verdict]:
        # Resolve the IDs first: with a join, PostgreSQL's planner cannot tell a rare criterion from a common one.
        return verdicts.filter(criterion__in=list(Criterion.objects.filter(slug=slug).values_list("pk", flat=True)))


class SnapshotFilter(AgentFilterSet):
    signal = ChoiceFilter(choices=Signal.choices)
    family = CharFilter()


class VerdictViewSet(ReadViewSet):
    queryset: QuerySet[Verdict] = Verdict.objects.select_related("criterion")
    filterset_class = VerdictFilter

    @extend_schema(responses=build_page_schema(VerdictView))
    def list(self, request: Request) -> Response:
        """List verdicts, newest first. A superseded verdict has `current` set to false."""
        return self.get_paginated_response([VerdictView.from_verdict(row) for row in self.get_page_rows()])

    @extend_schema(responses=VerdictView)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(VerdictView.from_verdict(self.get_object()))


class SnapshotViewSet(ReadViewSet):
    queryset: QuerySet[Snapshot] = Snapshot.objects.all()
    filterset_class = SnapshotFilter

    @extend_schema(responses=build_page_schema(SnapshotView))
    def list(self, request: Request) -> Response:
        """List the summary status of each judged conversation."""
        return self.get_paginated_response([SnapshotView.from_row(row) for row in self.get_page_rows()])


class JudgeRequest(InputSchema):
    case_id: Id | None = Field(None, description="Link the conversation to this case, and judge case fit.")


class Judged(OutputSchema):
    verdicts: list[VerdictView]


class JudgeView(APIView):
    write_scope = Scope.REVIEW

    @extend_schema(operation_id="judge_conversation", request=JudgeRequest, responses=Judged)
    def post(self, request: Request, pk: str) -> Response:
        """Judge a conversation now, under the current criteria or against a case. No scorecard counts the result."""
        conversation = get_object_or_404(get_access(request).filter_queryset(Conversation.objects.all()), pk=pk)
        if case_id := parse_request_body(request, JudgeRequest).case_id:
            judge_against_case(conversation, get_referenced_object(request, Case.objects.all(), case_id))
        else:
            rejudge_conversation(conversation)
        verdicts = conversation.verdicts.filter(current=True).select_related("criterion").order_by("-layer", "pk")
        return Response(Judged(verdicts=[VerdictView.from_verdict(row) for row in verdicts]))

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.auth.permissions import get_access
from conversations.models import Conversation
from evaluation.api.filters import VersionFilter
from evaluation.api.requests import parse_request_body
from evaluation.criteria.permissions import filter_readable_criteria
from evaluation.criteria.schemas import CriterionSpec, CriterionView
from evaluation.criteria.services import save_criterion
from evaluation.judging.preview import preview_criterion
from evaluation.judging.schemas import VerdictView
from evaluation.models import Criterion
from evaluation.schemas import OutputSchema


class Tried(OutputSchema):
    conversations: int
    verdicts: list[VerdictView]


class CriterionViewSet(ReadViewSet):
    queryset: QuerySet[Criterion] = Criterion.objects.select_related("agent")
    filterset_class = VersionFilter

    def get_queryset(self) -> QuerySet[Criterion]:
        # Schema generation has no authenticated request.
        if getattr(self, "swagger_fake_view", False):
            return self.queryset.all()
        return filter_readable_criteria(get_access(self.request), self.queryset.all())

    @extend_schema(responses=build_page_schema(CriterionView))
    def list(self, request: Request) -> Response:
        """List every version of every criterion."""
        return self.get_paginated_response([CriterionView.from_version(row) for row in self.get_page_rows()])

    @extend_schema(responses=CriterionView)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(CriterionView.from_version(self.get_object()))

    @extend_schema(request=CriterionSpec, responses={201: CriterionView})
    def create(self, request: Request) -> Response:
        """Store a criterion. Changed content under an existing slug creates the next version."""
        return Response(
            CriterionView.from_version(save_criterion(parse_request_body(request, CriterionSpec))), status=201
        )

    @extend_schema(request=CriterionSpec, responses=Tried)
    @action(["post"], detail=False, url_path="try", url_name="try-out")
    def preview_draft(self, request: Request) -> Response:
        """Apply a criterion to the newest conversations without storing anything."""
        spec = parse_request_body(request, CriterionSpec)
        conversations = Conversation.objects.filter(**{"agent__slug": spec.agent} if spec.agent else {})
        previews = list(preview_criterion(spec.build_criterion(), get_access(request).filter_queryset(conversations)))
        verdicts = [VerdictView.from_verdict(verdict) for preview in previews for verdict in preview.verdicts]
        return Response(Tried(conversations=len(previews), verdicts=verdicts))

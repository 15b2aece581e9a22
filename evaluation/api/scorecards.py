from django.db.models import QuerySet
from django_filters import CharFilter, FilterSet
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.auth.permissions import get_access
from conversations.schemas import InputSchema
from evaluation.api.requests import get_referenced_object, parse_request_body
from evaluation.authoring.fields import LongText
from evaluation.models import Run, Scorecard
from evaluation.schemas import Id, OutputSchema
from evaluation.scorecards.publication import publish_scorecard
from evaluation.scorecards.schemas import ScorecardDetail, ScorecardView
from evaluation.scorecards.verification import verify_scorecard


class NewScorecard(InputSchema):
    run_id: Id
    waiver: LongText = Field("", description="The reason to publish despite poor health or unclassified failures.")


class Verification(OutputSchema):
    verified: bool
    problems: list[str]


class ScorecardFilter(FilterSet):
    agent = CharFilter("run__agent__slug")
    batch = CharFilter("run__batch__slug")


class ScorecardViewSet(ReadViewSet):
    queryset: QuerySet[Scorecard] = Scorecard.objects.select_related("run__agent", "run__batch").defer("manifest")
    filterset_class = ScorecardFilter
    agent_path = "run__agent"

    @extend_schema(responses=build_page_schema(ScorecardView))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response([ScorecardView.from_scorecard(row) for row in self.get_page_rows()])

    @extend_schema(responses=ScorecardDetail)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(ScorecardDetail.from_scorecard_with_history(self.get_object()))

    @extend_schema(request=NewScorecard, responses={201: ScorecardView})
    def create(self, request: Request) -> Response:
        """Publish a run. If it cannot be published, the response is a 409 with the reasons."""
        body = parse_request_body(request, NewScorecard)
        run = get_referenced_object(request, Run.objects.all(), body.run_id)
        scorecard = publish_scorecard(run, published_by=get_access(request).name, waiver=body.waiver)
        return Response(ScorecardView.from_scorecard(scorecard), status=201)

    @extend_schema(responses=Verification)
    @action(["get"], detail=True, url_path="verify", url_name="verify", filterset_class=None)
    def verify_integrity(self, request: Request, pk: str) -> Response:
        """Recompute the scorecard from its attempts, and check its content hash."""
        problems = verify_scorecard(self.get_object())
        return Response(Verification(verified=not problems, problems=problems))

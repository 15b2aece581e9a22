from django.db.models import QuerySet
from django_filters import CharFilter
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.filters import AgentFilterSet, IdFilter
from conversations.schemas import AgentSlug
from evaluation.api.filters import VersionFilter
from evaluation.api.requests import parse_request_body
from evaluation.authoring.fields import ensure_optional_agent
from evaluation.batches.schemas import BatchDetail, BatchSpec, BatchView, CaseView, ScenarioSpec, ScenarioView
from evaluation.batches.services import save_batch, save_scenario
from evaluation.models import Batch, Case, Scenario


class NewScenario(ScenarioSpec):
    agent: AgentSlug | None = None


class CaseFilter(VersionFilter):
    batch_id = IdFilter("batches")
    scenario = CharFilter("scenario__slug")
    dimension = CharFilter()


class ScenarioViewSet(ReadViewSet):
    queryset: QuerySet[Scenario] = Scenario.objects.select_related("agent")
    filterset_class = AgentFilterSet

    @extend_schema(responses=build_page_schema(ScenarioView))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response([ScenarioView.from_scenario(row) for row in self.get_page_rows()])

    @extend_schema(responses=ScenarioView)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(ScenarioView.from_scenario(self.get_object()))

    @extend_schema(request=NewScenario, responses={201: ScenarioView})
    def create(self, request: Request) -> Response:
        """Create a scenario, or update the one with the same slug."""
        spec = parse_request_body(request, NewScenario)
        return Response(ScenarioView.from_scenario(save_scenario(spec, ensure_optional_agent(spec.agent))), status=201)


class CaseViewSet(ReadViewSet):
    queryset: QuerySet[Case] = Case.objects.select_related("agent", "scenario")
    filterset_class = CaseFilter

    @extend_schema(responses=build_page_schema(CaseView))
    def list(self, request: Request) -> Response:
        """List every version of every case. Cases are created as part of a batch."""
        return self.get_paginated_response([CaseView.from_version(row) for row in self.get_page_rows()])

    @extend_schema(responses=CaseView)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(CaseView.from_version(self.get_object()))


class BatchViewSet(ReadViewSet):
    queryset: QuerySet[Batch] = Batch.objects.select_related("agent")
    filterset_class = VersionFilter

    @extend_schema(responses=build_page_schema(BatchView))
    def list(self, request: Request) -> Response:
        """List every version of every batch."""
        return self.get_paginated_response([BatchView.from_version(row) for row in self.get_page_rows()])

    @extend_schema(responses=BatchDetail)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(BatchDetail.from_version(self.get_object()))

    @extend_schema(request=BatchSpec, responses={201: BatchDetail})
    def create(self, request: Request) -> Response:
        """Store a batch, in batch file format. Changed content under an existing slug creates the next version."""
        return Response(BatchDetail.from_version(save_batch(parse_request_body(request, BatchSpec))), status=201)

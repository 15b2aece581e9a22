from typing import Self

from django.db.models import QuerySet
from django_filters import CharFilter, ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.auth.audit import AuditAction, record_audit_event
from conversations.auth.permissions import get_access
from conversations.db.transactions import open_write_transaction
from conversations.filters import MAX_ID, AgentFilterSet, IdFilter
from conversations.models import Scope
from evaluation.api.requests import get_referenced_object, parse_request_body
from evaluation.checks.results import Result
from evaluation.models import Attempt, Batch, Run, RunStatus, Target
from evaluation.runs import services
from evaluation.runs.comparison import Comparison, compare_runs
from evaluation.runs.reports import (
    AttemptReport,
    RunMetadata,
    RunReport,
    RunSummary,
    build_attempt_reports,
    build_run_report,
)
from evaluation.runs.stored_figures import decode_figures
from evaluation.runs.target_settings import TargetSpec, save_target
from evaluation.runs.targets import ASSISTANT_AGENT, format_url_label
from evaluation.schemas import Id, OutputSchema


class NewRun(services.RunOptions):
    batch_id: Id
    target_id: Id | None = Field(None, description="Defaults to the built-in assistant.")


class BaselineQuerySerializer(serializers.Serializer):
    baseline = serializers.IntegerField(min_value=1, max_value=MAX_ID, help_text="The earlier run's id.")


class TargetView(OutputSchema):
    id: str
    agent: str
    name: str
    url: str = Field(description="Without its query string.")
    model: str
    header_names: list[str]

    @classmethod
    def from_target(cls, target: Target) -> Self:
        return cls.from_row(
            target, agent=target.agent.slug, url=format_url_label(target.url), header_names=sorted(target.headers)
        )


class RunFilter(AgentFilterSet):
    batch = CharFilter("batch__slug")
    build = CharFilter()
    status = ChoiceFilter(choices=RunStatus.choices)


class AttemptFilter(FilterSet):
    run_id = IdFilter("run")
    case = CharFilter("case__slug")
    dimension = CharFilter("case__dimension")
    outcome = ChoiceFilter(choices=Result.choices)


class RunViewSet(ReadViewSet):
    queryset: QuerySet[Run] = Run.objects.select_related("agent", "batch", "scorecard").defer("scorecard__manifest")
    filterset_class = RunFilter

    @extend_schema(responses=build_page_schema(RunSummary))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response(
            [
                RunSummary(**dict(RunMetadata.from_run(run)), figures=run.figures and decode_figures(run.figures))
                for run in self.get_page_rows()
            ]
        )

    @extend_schema(responses=RunReport)
    def retrieve(self, request: Request, pk: str) -> Response:
        """Return the run's progress, product score, health and outcomes for each case."""
        return Response(build_run_report(self.get_object()))

    @extend_schema(request=NewRun, responses={201: RunReport})
    def create(self, request: Request) -> Response:
        """Start a run on a worker."""
        body, access = parse_request_body(request, NewRun), get_access(request)
        batch = get_referenced_object(request, Batch.objects.all(), body.batch_id)
        target = get_referenced_object(request, Target.objects.all(), body.target_id) if body.target_id else None
        access.require_agent(target.agent.slug if target else ASSISTANT_AGENT)
        return Response(build_run_report(services.start_run(batch, target, body, started_by=access.name)), status=201)

    @extend_schema(request=None, responses=RunReport)
    @action(["post"], detail=True, url_path="cancel", url_name="cancel")
    def cancel_run(self, request: Request, pk: str) -> Response:
        return Response(build_run_report(services.cancel_run(self.get_object(), cancelled_by=get_access(request).name)))

    @extend_schema(request=None, responses=RunReport)
    @action(["post"], detail=True, url_path="resume", url_name="resume")
    def resume_run(self, request: Request, pk: str) -> Response:
        return Response(build_run_report(services.resume_run(self.get_object())))

    @extend_schema(request=None, responses=RunReport)
    @action(["post"], detail=True, url_path="judge-again", url_name="judge-again")
    def rejudge_run(self, request: Request, pk: str) -> Response:
        """Judge the run's conversations again under the current criteria."""
        return Response(build_run_report(services.rejudge_run(self.get_object())))

    @extend_schema(parameters=[BaselineQuerySerializer], responses=Comparison)
    @action(["get"], detail=True, url_path="compare", url_name="compare", filterset_class=None)
    def compare_with_baseline(self, request: Request, pk: str) -> Response:
        """Compare this run with a baseline run, case by case."""
        run, query = self.get_object(), BaselineQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        return Response(
            compare_runs(get_referenced_object(request, Run.objects.all(), query.validated_data["baseline"]), run)
        )


class AttemptViewSet(ReadViewSet):
    queryset: QuerySet[Attempt] = Attempt.objects.filter(run__staged_write=None).select_related("case", "conversation")
    filterset_class = AttemptFilter
    agent_path = "run__agent"
    ordering = "pk"

    @extend_schema(responses=build_page_schema(AttemptReport))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response(build_attempt_reports(self.get_page_rows()))


class TargetViewSet(ReadViewSet):
    queryset: QuerySet[Target] = Target.objects.select_related("agent")
    filterset_class = AgentFilterSet
    read_scope = Scope.ADMIN

    @extend_schema(responses=build_page_schema(TargetView))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response([TargetView.from_target(row) for row in self.get_page_rows()])

    @extend_schema(request=TargetSpec, responses={201: TargetView})
    def create(self, request: Request) -> Response:
        """Create a target, or update the agent's target of that name. Changing the URL clears the stored headers."""
        spec = parse_request_body(request, TargetSpec)
        with open_write_transaction("targets"):
            self._record_audit_event(AuditAction.CHANGED, target := save_target(spec))
        return Response(TargetView.from_target(target), status=201)

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        with open_write_transaction():
            self._record_audit_event(AuditAction.DELETED, target := self.get_object())
            target.delete()
        return Response(status=204)

    def _record_audit_event(self, audit_action: AuditAction, target: Target) -> None:
        record_audit_event(
            audit_action,
            actor=get_access(self.request).name,
            subject=f"target {target.pk}: {target}",
            agent_id=target.agent_id,
        )

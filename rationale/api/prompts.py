from datetime import datetime

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet, build_page_schema
from conversations.filters import AgentFilterSet
from conversations.models import Prompt
from rationale.prompts import CitedSection, SectionChange, diff_prompts, list_cited_sections, select_system_prompts


class PromptVersion(BaseModel):
    id: str
    agent: str
    first_seen_at: datetime

    @classmethod
    def from_row(cls, prompt: Prompt) -> "PromptVersion":
        return cls(id=str(prompt.pk), agent=prompt.agent.slug, first_seen_at=prompt.first_seen_at)


class PromptDetail(PromptVersion):
    sections: list[CitedSection]
    changes: list[SectionChange] | None


class PromptViewSet(ReadViewSet):
    """Every distinct system prompt that an agent has sent."""

    queryset: QuerySet[Prompt] = select_system_prompts()
    filterset_class = AgentFilterSet

    @extend_schema(responses=build_page_schema(PromptVersion))
    def list(self, request: Request) -> Response:
        return self.get_paginated_response([PromptVersion.from_row(prompt) for prompt in self.get_page_rows()])

    @extend_schema(
        responses=PromptDetail,
        parameters=[OpenApiParameter("against", description="Another version's id, for `changes`.")],
    )
    def retrieve(self, request: Request, pk: str) -> Response:
        prompt, changes = self.get_object(), None
        if baseline_id := request.query_params.get("against"):
            changes = diff_prompts(get_object_or_404(self.get_queryset(), pk=baseline_id), prompt)
        return Response(
            PromptDetail(**dict(PromptVersion.from_row(prompt)), sections=list_cited_sections(prompt), changes=changes)
        )

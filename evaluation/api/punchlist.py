from typing import Annotated

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.agents import ensure_agent
from conversations.api.base import ReadViewSet, build_page_schema
from conversations.db.transactions import open_write_transaction
from conversations.exceptions import InvalidInputError
from conversations.models import Scope
from conversations.schemas import AgentSlug, InputSchema
from evaluation.api.requests import parse_request_body
from evaluation.models import Classification, ItemStatus, PunchlistItem
from evaluation.reviews.fields import ItemTitle, PersonName
from evaluation.reviews.filters import PunchlistFilter
from evaluation.reviews.punchlist import ItemChange, ItemView, serialize_punchlist_items, update_punchlist_item


class NewItem(InputSchema):
    agent: AgentSlug | None = Field(None, description="Optional for a key that is restricted to one agent.")
    title: Annotated[ItemTitle, Field(min_length=1)]
    classification: Classification = Classification.PRODUCT_BUG
    owner: PersonName = ""
    status: ItemStatus = ItemStatus.OPEN


class PunchlistViewSet(ReadViewSet):
    queryset: QuerySet[PunchlistItem] = PunchlistItem.objects.select_related("agent")
    filterset_class = PunchlistFilter
    write_scope = Scope.REVIEW
    write_scope_can_read = True

    @extend_schema(responses=build_page_schema(ItemView))
    def list(self, request: Request) -> Response:
        """List punchlist items, each with the results of its cases in later runs."""
        return self.get_paginated_response(serialize_punchlist_items(self.get_page_rows()))

    @extend_schema(responses=ItemView)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(serialize_punchlist_items([self.get_object()])[0])

    @extend_schema(request=NewItem, responses={201: ItemView})
    def create(self, request: Request) -> Response:
        """Create a punchlist item that reviews can then reference."""
        body = parse_request_body(request, NewItem)
        if not body.agent:
            raise InvalidInputError("agent: name the agent that this item is about")
        with open_write_transaction():
            item = PunchlistItem.objects.create(agent=ensure_agent(body.agent), **body.model_dump(exclude={"agent"}))
        return Response(serialize_punchlist_items([item])[0], status=201)

    @extend_schema(request=ItemChange, responses=ItemView)
    def partial_update(self, request: Request, pk: str) -> Response:
        change = parse_request_body(request, ItemChange)
        return Response(serialize_punchlist_items([update_punchlist_item(self.get_object(), change)])[0])

"""Parse request bodies, and load the rows that they reference."""

from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from pydantic import BaseModel
from rest_framework.request import Request

from conversations.auth.permissions import get_access
from conversations.exceptions import InvalidInputError, add_error_context

BodyT = TypeVar("BodyT", bound=BaseModel)
ModelT = TypeVar("ModelT", bound=Model)


def parse_request_body(request: Request, schema: type[BodyT]) -> BodyT:
    """Validate the request body against `schema`, and check that the caller can access its `agent`.

    For a caller restricted to one agent, `agent` defaults to that agent.
    """
    data: Any = request.data
    if isinstance(data, dict) and "agent" in schema.model_fields and not data.get("agent"):
        data = {**data, "agent": get_access(request).single_agent_slug}
    with add_error_context():
        body = schema.model_validate(data)
    if "agent" in schema.model_fields:
        get_access(request).require_agent(vars(body)["agent"] or "")
    return body


def get_referenced_object(request: Request, queryset: QuerySet[ModelT], row_id: str) -> ModelT:
    """Return the row `row_id`. An inaccessible row raises the same `InvalidInputError` as a missing one."""
    if (row := get_access(request).filter_queryset(queryset).filter(pk=row_id).first()) is None:
        raise InvalidInputError(f"there is no {queryset.model._meta.verbose_name} {row_id}")
    return row

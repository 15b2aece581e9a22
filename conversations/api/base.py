"""Base classes for endpoints that return Pydantic models and therefore need no serializer."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.openapi import AutoSchema
from pydantic import BaseModel, create_model
from rest_framework.viewsets import GenericViewSet

from conversations.auth.permissions import get_access


def build_page_schema(item_schema: type[BaseModel]) -> type[BaseModel]:
    return create_model(
        f"{item_schema.__name__}Page",
        next=(str | None, ...),
        results=(list[item_schema], ...),  # type: ignore[valid-type]
        __config__={"defer_build": True},
    )


class _PageAwareSchema(AutoSchema):
    def _is_list_view(self, serializer: Any = None) -> bool:
        """Return False for a `build_page_schema` response, which must not be wrapped in a second page schema."""
        return serializer is None and getattr(self.view, "action", "") == "list"


class ReadViewSet(GenericViewSet):
    schema = _PageAwareSchema()
    lookup_value_regex = "[0-9]{1,18}"
    agent_path = "agent"

    def get_queryset(self) -> QuerySet[Any]:
        rows = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return rows
        return get_access(self.request).filter_queryset(rows, self.agent_path)

    def get_page_rows(self) -> Sequence[Any]:
        return self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []

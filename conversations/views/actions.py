"""Helpers for views that handle a page's form submissions."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst
from django.views.decorators.http import require_POST
from pydantic import BaseModel
from rest_framework.generics import get_object_or_404

from conversations.auth.permissions import get_access
from conversations.exceptions import CompassError, add_error_context
from conversations.models import Scope
from conversations.views.base import ViewFunction, require_page_scope

SchemaT = TypeVar("SchemaT", bound=BaseModel)


def require_action_scope(scope: Scope) -> Callable[[ViewFunction], ViewFunction]:
    """Require a POST with `scope`. On `CompassError`, redirect to the referring page with an error message."""

    def decorator(view: ViewFunction) -> ViewFunction:
        @wraps(view)
        def handle_post(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            try:
                with add_error_context():
                    return view(request, *args, **kwargs)
            except CompassError as error:
                messages.error(request, capfirst(str(error)))
                return redirect(_validate_redirect_url(request, request.headers.get("Referer")) or "admin:index")

        return require_page_scope(scope)(require_POST(handle_post))

    return decorator


def parse_post_data(request: HttpRequest, schema: type[SchemaT]) -> SchemaT:
    """Validate the POST fields that `schema` defines. A blank field is treated as absent."""
    return schema.model_validate({name: value for name in schema.model_fields if (value := request.POST.get(name))})


def redirect_with_success(request: HttpRequest, message: str, default_target: Any) -> HttpResponseBase:
    """Add the success `message`, and redirect to the form's `next` URL, or else to `default_target`."""
    messages.success(request, message)
    return redirect(_validate_redirect_url(request, request.POST.get("next")) or default_target)


def get_accessible_or_404(request: HttpRequest, rows: QuerySet[Any], pk: Any, agent_path: str = "agent") -> Any:
    """Return the row with `pk`, or raise `Http404` unless it belongs to one of the caller's agents."""
    return get_object_or_404(get_access(request).filter_queryset(rows, agent_path), pk=pk)


def _validate_redirect_url(request: HttpRequest, url: str | None) -> str | None:
    """Return `url` if it is a path or URL on the request's host, otherwise None."""
    is_same_host = url and "/" in url and url_has_allowed_host_and_scheme(url, {request.get_host()})
    return url if is_same_host else None

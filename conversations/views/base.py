"""Helpers for custom pages in the admin layout. Their templates extend `page.html`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from rest_framework.exceptions import NotFound
from rest_framework.request import Request

from conversations.api.pagination import CompassCursorPagination
from conversations.auth.permissions import get_access
from conversations.models import Scope

ViewFunction = Callable[..., HttpResponseBase]


def require_page_scope(scope: Scope = Scope.READ) -> Callable[[ViewFunction], ViewFunction]:
    """Require a logged-in user who has `scope`."""

    def decorator(view: ViewFunction) -> ViewFunction:
        @never_cache
        @wraps(view)
        def check_access(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not admin.site.has_permission(request):
                return redirect_to_login(request.get_full_path())
            if not get_access(request).has_scope(scope):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        check_access.scope = scope  # type: ignore[attr-defined]
        return check_access

    return decorator


def render_page(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    """Render `template` with the admin context. In the template, `can.<scope>` tells whether the user has a scope."""
    access = get_access(request)
    permissions = {scope.value: access.has_scope(scope) for scope in Scope}
    return render(
        request, template, {**admin.site.each_context(request), "title": title, "can": permissions, **context}
    )


def paginate_rows(request: HttpRequest, rows: QuerySet[Any]) -> dict[str, Any]:
    """Return the context for one page of `rows`: `rows`, and `next_url` and `previous_url` for `parts/pager.html`."""
    paginator = CompassCursorPagination()
    try:
        page_rows = paginator.paginate_queryset(rows, Request(request))
    except NotFound:
        raise Http404 from None
    return {"rows": page_rows, "next_url": paginator.get_next_link(), "previous_url": paginator.get_previous_link()}

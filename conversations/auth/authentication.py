"""API key authentication, scope permissions and rate limiting for REST framework views."""

from typing import Any

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.throttling import SimpleRateThrottle

from conversations.auth.api_keys import find_key
from conversations.auth.permissions import get_access
from conversations.models import ApiKey, Scope


class ApiKeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, ApiKey] | None:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if key := find_key(secret.strip()):
            return AnonymousUser(), key
        raise AuthenticationFailed("This API key is not known.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ApiKeyScheme(OpenApiAuthenticationExtension):
    target_class = ApiKeyAuthentication
    name = "apiKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class HasScope(BasePermission):
    """A permission that requires the view's `read_scope` (default `read`) or `write_scope` (default `admin`).

    If the view sets `write_scope_can_read`, its `write_scope` is enough for reading too.
    """

    def has_permission(self, request: Request, view: Any) -> bool:
        scopes = [getattr(view, "write_scope", Scope.ADMIN)]
        if request.method in SAFE_METHODS:
            read_scope = getattr(view, "read_scope", Scope.READ)
            scopes = [read_scope, *scopes] if getattr(view, "write_scope_can_read", False) else [read_scope]
        scope_names = " or ".join(f"'{scope}'" for scope in scopes)
        self.message = f"This needs the scope {scope_names}."
        return any(map(get_access(request).has_scope, scopes))


class ChatRateThrottle(SimpleRateThrottle):
    """A per-process rate limit on chat requests.

    A chat key may be embedded in a public page, and each question may cost a model call.
    """

    def get_rate(self) -> str:
        return f"{settings.COMPASS_CHAT_PER_MINUTE}/minute"

    def get_cache_key(self, request: Request, view: Any) -> str | None:
        if request.method in SAFE_METHODS or getattr(view, "write_scope", None) != Scope.CHAT:
            return None
        caller = f"key-{request.auth.pk}" if isinstance(request.auth, ApiKey) else f"person-{request.user.pk}"
        return f"chat-rate-{caller}"

"""The scopes and agents that a request's caller, an API key or a user, may access."""

from dataclasses import dataclass
from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet

from conversations.models import ApiKey, Membership, Scope, UserRole

QuerySetT = TypeVar("QuerySetT", bound=QuerySet[Any])

ROLE_SCOPES: dict[str, set[str]] = {
    UserRole.VIEWER: {Scope.READ, Scope.CHAT},
    UserRole.REVIEWER: {Scope.READ, Scope.CHAT, Scope.REVIEW},
    UserRole.ADMIN: {Scope.ADMIN},
}


@dataclass(frozen=True)
class Access:
    name: str
    scopes: frozenset[str] = frozenset()
    # Agent slugs by ID. None means every agent.
    agents: dict[int, str] | None = None
    key: ApiKey | None = None

    def has_scope(self, scope: str) -> bool:
        return scope in self.scopes or Scope.ADMIN in self.scopes

    def filter_queryset(self, rows: QuerySetT, agent_path: str = "agent") -> QuerySetT:
        """Limit `rows` to the caller's agents. Every page and endpoint must filter its queries with this."""
        return rows if self.agents is None else rows.filter(**{f"{agent_path}__in": list(self.agents)})

    @property
    def single_agent_slug(self) -> str | None:
        return next(iter(self.agents.values())) if self.agents and len(self.agents) == 1 else None

    def require_agent(self, slug: str) -> None:
        if self.agents is not None and slug not in self.agents.values():
            raise PermissionDenied(f"This key or sign-in is limited to: {', '.join(self.agents.values())}.")


def get_access(request: Any) -> Access:
    """Return the caller's `Access`, cached on `request`, which is a Django or REST framework request."""
    if "_access" not in vars(request):
        key = getattr(request, "auth", None)
        request._access = _build_key_access(key) if isinstance(key, ApiKey) else _build_user_access(request.user)
    return request._access


def _build_key_access(key: ApiKey) -> Access:
    agents = {key.agent.pk: key.agent.slug} if key.agent else None
    return Access(f"key {key.name}", frozenset(key.scopes), agents, key)


def _build_user_access(user: Any) -> Access:
    if not (user.is_active and user.is_staff):
        return Access("", agents={})
    if user.is_superuser:
        return Access(user.get_username(), frozenset([Scope.ADMIN]))
    membership = Membership.objects.filter(user=user).first()
    if membership is None:
        return Access(user.get_username(), agents={})
    agents = dict(membership.agents.values_list("pk", "slug"))
    return Access(user.get_username(), frozenset(ROLE_SCOPES[membership.role]), agents or None)

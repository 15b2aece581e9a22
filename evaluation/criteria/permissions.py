from django.db.models import Q, QuerySet

from conversations.auth.permissions import Access
from evaluation.models import Criterion


def filter_readable_criteria(access: Access, criteria: QuerySet[Criterion]) -> QuerySet[Criterion]:
    """Filter `criteria` to the caller's agents, plus the shared criteria, which also judge those agents."""
    if access.agents is None:
        return criteria
    return criteria.filter(Q(agent__in=list(access.agents)) | Q(agent=None, batch_slug=""))

"""Filter any versioned model."""

from django_filters import BooleanFilter, CharFilter

from conversations.filters import AgentFilterSet


class VersionFilter(AgentFilterSet):
    slug = CharFilter()
    current = BooleanFilter()

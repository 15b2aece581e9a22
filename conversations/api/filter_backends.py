from functools import lru_cache
from typing import Any

from django_filters.rest_framework import DjangoFilterBackend


class LazyFilterBackend(DjangoFilterBackend):
    """A backend that builds only the requested filters: copying all of them is slower than reading a page of rows."""

    def get_filterset(self, request: Any, queryset: Any, view: Any) -> Any:
        if (filterset_class := self.get_filterset_class(view, queryset)) is None:
            return None
        subset_class = _build_subset_class(
            filterset_class, frozenset(filterset_class.base_filters.keys() & request.query_params.keys())
        )
        return subset_class(**self.get_filterset_kwargs(request, queryset, view))


@lru_cache(maxsize=500)
def _build_subset_class(filterset_class: Any, filter_names: frozenset[str]) -> Any:
    subset_class: Any = type(filterset_class.__name__, (filterset_class,), {})
    subset_class.base_filters = {
        name: query_filter for name, query_filter in filterset_class.base_filters.items() if name in filter_names
    }
    return subset_class

from functools import cached_property
from typing import Any

from django.contrib.admin.views.main import PAGE_VAR
from django.db.models import Max
from unfold.views import ChangeList

LAST_ID_PARAMETER = "pk__lte"


class StableChangeList(ChangeList):
    """A change list whose page links exclude rows created later, which would shift the numbered pages."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The search form repeats `params`, and a new search must see every row.
        self.params.pop(LAST_ID_PARAMETER, None)

    @cached_property
    def last_id(self) -> int:
        return self.queryset.aggregate(last_id=Max("pk"))["last_id"]

    def get_query_string(self, new_params: Any = None, remove: Any = None) -> str:
        is_page_link = PAGE_VAR in (new_params or {})
        last_id_parameter = {LAST_ID_PARAMETER: self.last_id if is_page_link else None}
        return super().get_query_string({**(new_params or {}), **last_id_parameter}, remove)

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.api.base import ReadViewSet
from evaluation.models import Snapshot
from evaluation.reviews.filters import QueueFilter
from evaluation.reviews.queue import Queue, load_review_queue


class QueueViewSet(ReadViewSet):
    queryset: QuerySet[Snapshot] = Snapshot.objects.all()
    filterset_class = QueueFilter
    pagination_class = None

    @extend_schema(responses=Queue)
    def list(self, request: Request) -> Response:
        """List the failure families that need review.

        `conversations/?unreviewed=true&family=` lists a family's conversations.
        """
        return Response(load_review_queue(self.filter_queryset(self.get_queryset())))

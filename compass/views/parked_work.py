"""The home page's button and the API endpoint that retry parked timers."""

from django.http import HttpRequest, HttpResponseBase
from django.template.defaultfilters import pluralize
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from compass.operations.background_work import retry_parked_timers
from conversations.auth.permissions import get_access
from conversations.models import Scope
from conversations.views.actions import redirect_with_success, require_action_scope
from evaluation.schemas import OutputSchema


class RetriedWork(OutputSchema):
    conversation_count: int


class RetryParkedWorkView(APIView):
    write_scope = Scope.REVIEW

    @extend_schema(operation_id="retry_parked_work", request=None, responses=RetriedWork)
    def post(self, request: Request) -> Response:
        """Queue the parked work of the caller's agents again. `today/` lists it."""
        return Response(RetriedWork(conversation_count=retry_parked_timers(get_access(request))))


@require_action_scope(Scope.REVIEW)
def retry_parked_work(request: HttpRequest) -> HttpResponseBase:
    count = retry_parked_timers(get_access(request))
    message = f"Queued {count:,} conversation{pluralize(count)} again." if count else "No work is parked any more."
    return redirect_with_success(request, message, "admin:index")

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.auth.permissions import get_access
from conversations.models import Agent
from rationale.coverage import CoverageReport, build_coverage_report


class CoverageView(APIView):
    @extend_schema(responses=CoverageReport)
    def get(self, request: Request) -> Response:
        """Coverage per agent, and outcomes and cost by day and model."""
        return Response(build_coverage_report(get_access(request).filter_queryset(Agent.objects.all(), "pk")))

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.api.base import build_page_schema
from conversations.auth.permissions import get_access
from conversations.models import Scope
from conversations.views.actions import get_accessible_or_404
from evaluation.api.requests import parse_request_body
from evaluation.judging.schemas import VerdictView
from evaluation.models import Verdict
from evaluation.reviews.agreement import Agreement, SecondOpinion, calculate_agreements, record_human_verdict


class HumanVerdictView(APIView):
    write_scope = Scope.REVIEW

    @extend_schema(operation_id="give_verdict", request=SecondOpinion, responses={201: VerdictView})
    def post(self, request: Request, pk: int) -> Response:
        """Record a reviewer's pass or fail for the subject of this verdict."""
        opinion = parse_request_body(request, SecondOpinion)
        reviewed_verdict = get_accessible_or_404(request, Verdict.objects.all(), pk)
        verdict = record_human_verdict(reviewed_verdict, opinion, reviewer=get_access(request).name)
        return Response(VerdictView.from_verdict(verdict), status=201)


class AgreementView(APIView):
    @extend_schema(operation_id="agreement", responses=build_page_schema(Agreement))
    def get(self, request: Request) -> Response:
        """List each evaluator's agreement with the reviewers who checked its verdicts."""
        agreements = calculate_agreements(get_access(request).filter_queryset(Verdict.objects.all()))
        return Response({"next": None, "results": agreements})

"""Erase an end user's turns through the API."""

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.auth.permissions import get_access
from conversations.exceptions import add_error_context
from conversations.schemas import AgentSlug, ExternalId, InputSchema
from evaluation.erasure.services import Erased, erase_end_user, select_erasable_agents


class EndUser(InputSchema):
    end_user: ExternalId = Field(description="The end user's id, as sent with their turns.")
    agent: AgentSlug | None = Field(None, description="Defaults to every agent that the caller can access.")


class ErasuresView(APIView):
    @extend_schema(operation_id="erase_end_user", request=EndUser, responses=Erased)
    def post(self, request: Request) -> Response:
        """Permanently erase an end user's turns. The id is in the body to keep it out of access logs."""
        with add_error_context():
            body, access = EndUser.model_validate(request.data), get_access(request)
        agents = select_erasable_agents(access, body.agent)
        return Response(erase_end_user(agents, body.end_user, erased_by=access.name))

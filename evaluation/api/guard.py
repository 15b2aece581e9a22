"""The endpoint that checks a reply before it is sent."""

from typing import Any

from drf_spectacular.utils import extend_schema
from pydantic import Field, RootModel
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.api.turns import parse_turns
from conversations.auth.permissions import get_access
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.models import Conversation, Scope
from conversations.schemas import InputSchema, Step, Transcript, Turn
from evaluation.checks.registry import CheckConfigs
from evaluation.judging.guard import GuardAction, guard_last_reply
from evaluation.schemas import OutputSchema


class GuardOptions(InputSchema):
    checks: CheckConfigs = Field(default_factory=list, description="Defaults to the guard's default checks.")


class GuardRequest(Turn, GuardOptions):
    """A turn in the format of `turns/`, whose last message is the unsent reply."""


class GuardAnswer(OutputSchema):
    action: GuardAction
    reply: str
    artifacts: list[dict[str, Any]]
    step: Step


class GuardRequests(RootModel[GuardRequest | list[GuardRequest]]):
    pass


class GuardAnswers(RootModel[GuardAnswer | list[GuardAnswer]]):
    pass


class GuardView(APIView):
    write_scope = Scope.INGEST

    @extend_schema(operation_id="guard", request=GuardRequests, responses=GuardAnswers)
    def post(self, request: Request) -> Response:
        """Pass, repair or block a reply before it is sent.

        Nothing is stored: record the turn with the returned step.
        """
        body: Any = request.data
        items = body if isinstance(body, list) else [body]
        with add_error_context():
            checks = [GuardOptions(checks=item.pop("checks", None)).checks for item in items if isinstance(item, dict)]
        results = list(map(_guard_turn, parse_turns(body, get_access(request)), checks))
        return Response(results if isinstance(body, list) else results[0])


def _guard_turn(turn: Turn, checks: list[Any]) -> GuardAnswer:
    if not (turn.messages and turn.messages[-1].is_reply):
        raise InvalidInputError("the last message must be the agent's reply")
    if turn.trace and not turn.messages[-1].trace_id:
        turn.messages[-1].trace_id = turn.trace.trace_id
    conversation = Conversation.objects.filter(agent__slug=turn.agent, external_id=turn.conversation).first()
    return GuardAnswer(
        **vars(guard_last_reply(Transcript.from_turns([turn]), checks, stored_conversation=conversation))
    )

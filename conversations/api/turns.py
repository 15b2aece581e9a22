from typing import Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field, RootModel
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from conversations.auth.permissions import Access, get_access
from conversations.exceptions import InputTooLargeError, InvalidInputError, add_error_context
from conversations.ingestion.erased_input import ERASED_INPUT_MESSAGE
from conversations.ingestion.service import record_turns
from conversations.ingestion.writer import RecordedTurn
from conversations.models import Scope
from conversations.schemas import Turn

MAX_TURNS_PER_REQUEST = 10_000


class StoredMessage(BaseModel):
    id: str
    external_id: str


class DroppedInput(BaseModel):
    messages: list[str] = Field(description="The external ids of the messages that were not stored.")
    trace_id: str | None = Field(description="The id of the trace, if it was not stored.")
    reason: str


class StoredTurn(BaseModel):
    conversation_id: str | None = Field(description="Null if the whole turn was dropped.")
    messages: list[StoredMessage]
    dropped: DroppedInput | None = Field(
        None, exclude_if=lambda value: value is None, description="What was not stored because of an erasure."
    )

    @classmethod
    def from_recorded_turn(cls, turn: RecordedTurn) -> "StoredTurn":
        messages = [StoredMessage(id=str(row.pk), external_id=row.external_id) for row in turn.messages]
        dropped = None
        if parts := turn.dropped:
            dropped = DroppedInput(messages=parts.message_ids, trace_id=parts.trace_id, reason=ERASED_INPUT_MESSAGE)
        conversation_id = None if turn.was_erased else str(turn.conversation.pk)
        return cls(conversation_id=conversation_id, messages=messages, dropped=dropped)


class Turns(RootModel[Turn | list[Turn]]):
    """One turn, or a list of them."""


class StoredTurns(RootModel[StoredTurn | list[StoredTurn]]):
    """Compass's ids, in the shape of the request."""


def parse_turns(body: Any, access: Access) -> list[Turn]:
    """Parse `body` as one turn or a list of turns. `agent` defaults to the caller's agent if it has only one."""
    is_list = isinstance(body, list)
    if is_list and len(body) > MAX_TURNS_PER_REQUEST:
        raise InputTooLargeError(f"a request holds at most {MAX_TURNS_PER_REQUEST:,} turns")
    turns = []
    for index, item in enumerate(body if is_list else [body]):
        with add_error_context(f"turn [{index}]" if is_list else ""):
            if not isinstance(item, dict):
                raise InvalidInputError("a turn must be a JSON object")
            turns.append(Turn.model_validate({"agent": access.single_agent_slug, **item}))
        access.require_agent(turns[-1].agent)
    return turns


class TurnsView(APIView):
    write_scope = Scope.INGEST

    @extend_schema(operation_id="record_turns", request=Turns, responses={201: StoredTurns})
    def post(self, request: Request) -> Response:
        """Record turns: all of them, or none. Sending one again changes nothing."""
        stored_turns = [
            StoredTurn.from_recorded_turn(turn)
            for turn in record_turns(parse_turns(request.data, get_access(request))).turns
        ]
        return Response(stored_turns if isinstance(request.data, list) else stored_turns[0], status=201)

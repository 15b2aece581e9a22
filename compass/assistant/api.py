"""Serve the chat API, which returns replies and artifacts but never a Why or a trace."""

from typing import Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from compass.assistant.chat import filter_messages, resolve_owner, send_chat_message
from conversations.auth.permissions import get_access
from conversations.encoding.text import SanitizedText
from conversations.exceptions import add_error_context
from conversations.models import Scope
from conversations.schemas import InputSchema, ShortText

MAX_HISTORY_MESSAGES = 500


class ChatQuestion(InputSchema):
    message: SanitizedText
    conversation: ShortText | None = None


class ChatMessage(BaseModel):
    external_id: str
    role: str
    content: str
    artifacts: list[dict[str, Any]]


class ChatAnswer(BaseModel):
    conversation: str
    reply: ChatMessage


class ChatHistory(BaseModel):
    conversation: str
    messages: list[ChatMessage]


class ChatView(APIView):
    write_scope = Scope.CHAT

    @extend_schema(operation_id="chat", request=ChatQuestion, responses={201: ChatAnswer})
    def post(self, request: Request) -> Response:
        """Ask the assistant. Send `conversation` from an earlier answer to follow up."""
        owner = resolve_owner(get_access(request))
        with add_error_context():
            question = ChatQuestion.model_validate(request.data)
        result = send_chat_message(question.message, owner, question.conversation)
        reply = ChatMessage.model_validate(result.reply, from_attributes=True)
        return Response(ChatAnswer(conversation=result.conversation, reply=reply), status=201)


class ChatHistoryView(APIView):
    read_scope = Scope.CHAT

    @extend_schema(operation_id="reload_chat", responses=ChatHistory)
    def get(self, request: Request, conversation: str) -> Response:
        """Return the newest 500 messages, oldest first, of a conversation that this key or person started."""
        newest_messages = filter_messages(resolve_owner(get_access(request)), conversation).reverse()[
            :MAX_HISTORY_MESSAGES
        ]
        messages = [ChatMessage.model_validate(row.to_schema(), from_attributes=True) for row in newest_messages][::-1]
        return Response(ChatHistory(conversation=conversation, messages=messages))

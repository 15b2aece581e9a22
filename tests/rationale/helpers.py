"""Helpers for tests that record one conversation and explain its replies."""

import json
from io import StringIO

from django.core.management import call_command

from conversations.models import Conversation, Message
from rationale.replies import load_shown_message
from rationale.services import explain_conversation


def get_message(external_id="a1"):
    return Message.objects.get(external_id=external_id)


def load_why(external_id="a1"):
    return load_shown_message(get_message(external_id).pk).why


def explain_pending_replies():
    return explain_conversation(Conversation.objects.get().pk)


def run_command(*arguments):
    call_command(*arguments, "--json", stdout=(stdout := StringIO()), stderr=StringIO())
    return json.loads(stdout.getvalue())

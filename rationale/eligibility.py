"""Query conditions that select the messages that receive a Why."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from conversations.models import Message, Trace
from conversations.schemas import REPLY_KINDS, MessageKind, Role

IS_REPLY = Q(role=Role.ASSISTANT, kind__in=REPLY_KINDS)

_REPLY_TRACE = Trace.objects.filter(agent=OuterRef("agent"), trace_id=OuterRef("trace_id"))
HAS_TRACE = Exists(_REPLY_TRACE)
# A reply whose trace has not arrived is eligible until the trace shows otherwise.
IS_ELIGIBLE = (
    IS_REPLY
    & Q(trace_id__isnull=False)
    & ~Exists(_REPLY_TRACE.filter(has_decision=False))
    & ~Q(Exists(_REPLY_TRACE.filter(prompt=None)), kind=MessageKind.VOICE)
)
# Imported and test replies are explained only on request or by a backfill.
IS_LIVE = Q(is_imported=False, conversation__is_test=False)


def select_eligible_replies() -> QuerySet[Message]:
    return Message.objects.filter(IS_ELIGIBLE)

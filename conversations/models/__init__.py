from conversations.models.agent import Agent, RedactionKind
from conversations.models.auth import ApiKey, AuditAction, AuditEvent, Membership, Scope, SignInTry, UserRole
from conversations.models.conversation import PREVIEW_LENGTH, Conversation, Origin, Participant, build_preview
from conversations.models.erased_id import ErasedId
from conversations.models.message import EMPTY_RATIONALE_FIELDS, Message
from conversations.models.operations import Alert, AlertChannel, AlertKind, Counter, Delivery
from conversations.models.prompt import Prompt, PromptPart, Section
from conversations.models.scheduling import JobRun, LateEvidence, Leased, ModelOutage, Timer
from conversations.models.spend import Spend
from conversations.models.trace import Trace, TraceSource, WaitingSpans

__all__ = [
    "EMPTY_RATIONALE_FIELDS",
    "PREVIEW_LENGTH",
    "Agent",
    "Alert",
    "AlertChannel",
    "AlertKind",
    "ApiKey",
    "AuditAction",
    "AuditEvent",
    "Conversation",
    "Counter",
    "Delivery",
    "ErasedId",
    "JobRun",
    "LateEvidence",
    "Leased",
    "Membership",
    "Message",
    "ModelOutage",
    "Origin",
    "Participant",
    "Prompt",
    "PromptPart",
    "RedactionKind",
    "Scope",
    "Section",
    "SignInTry",
    "Spend",
    "Timer",
    "Trace",
    "TraceSource",
    "UserRole",
    "WaitingSpans",
    "build_preview",
]

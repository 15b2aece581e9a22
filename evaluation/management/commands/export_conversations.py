from argparse import ArgumentParser
from typing import Any

from conversations.agents import find_agent
from conversations.auth.audit import AuditAction, get_command_actor, record_audit_event
from conversations.management.base import CompassCommand
from conversations.models import Conversation
from evaluation.casefiles.exporter import export_conversations


class Command(CompassCommand):
    help = "Write conversations to standard output as JSON lines, which import_conversations restores."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--agent", metavar="SLUG")

    def handle(self, *, agent: str | None, **options: Any) -> None:
        selected_agent = find_agent(agent) if agent else None
        conversations = selected_agent.conversations.all() if selected_agent else Conversation.objects.all()
        record_audit_event(
            AuditAction.EXPORTED,
            actor=get_command_actor(),
            subject="all conversations",
            agent_id=selected_agent.pk if selected_agent else None,
        )
        for record in export_conversations(conversations):
            self.write_json(record)

from argparse import ArgumentParser
from typing import Any

from conversations.agents import find_agent
from conversations.auth.audit import get_command_actor
from conversations.encoding.text import sanitize_text
from conversations.exceptions import InvalidInputError
from conversations.management.base import CompassCommand
from conversations.models import Agent, Conversation
from conversations.privacy.scrubbing import finish_erasures
from evaluation.erasure.services import erase_conversations, erase_end_user


class Command(CompassCommand):
    help = "Erase one conversation, or all turns of one end user, for good."

    def add_arguments(self, parser: ArgumentParser) -> None:
        selector_group = parser.add_mutually_exclusive_group(required=True)
        selector_group.add_argument("--conversation", metavar="ID", help="the sender's id for it; needs --agent")
        selector_group.add_argument("--end-user", metavar="ID")
        parser.add_argument("--agent", metavar="SLUG")
        parser.add_argument("--json", action="store_true")

    def handle(self, *, conversation: str | None, end_user: str, agent: str | None, **options: Any) -> None:
        agents = Agent.objects.filter(pk=find_agent(agent).pk) if agent else Agent.objects.all()
        if conversation is None:
            result = erase_end_user(agents, end_user, erased_by=get_command_actor())
        elif agent:
            conversations = Conversation.objects.filter(agent__in=agents, external_id=sanitize_text(conversation))
            result = erase_conversations(conversations, erased_by=get_command_actor())
        else:
            raise InvalidInputError("--conversation needs --agent")
        result.files_scrubbed = result.files_scrubbed or finish_erasures()
        if options["json"]:
            self.write_json(result)
        else:
            self.stdout.write(f"Conversations erased: {result.conversations:,}")
            if result.shared_conversations:
                self.stdout.write(f"Of those, {result.shared_conversations:,} keep the turns of other people.")

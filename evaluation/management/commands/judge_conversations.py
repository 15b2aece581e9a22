from argparse import ArgumentParser
from typing import Any

from conversations.agents import find_agent
from conversations.management.base import CompassCommand
from conversations.models import Conversation
from evaluation.judging.services import judge_backlog


class Command(CompassCommand):
    help = "Apply the criteria to turns that have not been judged, such as imported ones, and retry judges' errors."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--agent", metavar="SLUG")
        parser.add_argument("--again", action="store_true", help="judged ones too, under today's criteria")
        parser.add_argument("--limit", type=int, default=5000, metavar="N", help="the newest N (5,000)")
        parser.add_argument("--json", action="store_true", help="print the counts as JSON")

    def handle(self, *, agent: str | None, again: bool, limit: int, json: bool, **options: Any) -> None:
        conversations = Conversation.objects.filter(agent=find_agent(agent)) if agent else Conversation.objects.all()
        with self.show_progress("Conversations judged") as on_progress:
            counts = judge_backlog(conversations, force=again, limit=max(0, limit), on_progress=on_progress)
        if json:
            self.write_json(counts)
        else:
            self.stdout.write(", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items()))

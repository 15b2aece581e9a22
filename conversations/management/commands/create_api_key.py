from argparse import ArgumentParser
from typing import Any

from conversations.agents import ensure_agent
from conversations.auth.api_keys import create_api_key
from conversations.management.base import CompassCommand
from conversations.models import Scope


class Command(CompassCommand):
    help = "Create an API key and print it. It is not stored, and cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="who or what uses the key")
        parser.add_argument("--scope", nargs="+", action="extend", required=True, choices=Scope.values)
        parser.add_argument("--agent", metavar="SLUG", help="limit the key to this agent")

    def handle(self, *, name: str, scope: list[str], agent: str | None, **options: Any) -> None:
        self.stdout.write(create_api_key(name[:100], scope, None if agent is None else ensure_agent(agent)))

from typing import Any

from django.core.management import CommandParser

from compass.assistant.chat import send_chat_message
from conversations.management.base import CompassCommand


class Command(CompassCommand):
    help = "Ask the assistant a question about the approved data."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("question", nargs="+")
        parser.add_argument("--conversation", help="Follow up in the conversation that an earlier answer named.")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        result = send_chat_message(" ".join(options["question"]), "terminal", options["conversation"])
        if options["json"]:
            reply = result.reply.model_dump(include={"content", "artifacts"})
            self.write_json({"conversation": result.conversation, "reply": reply})
        else:
            self.stdout.write(result.reply.content)
            self.stderr.write(f"\nTo follow up, add --conversation {result.conversation}", style_func=str)

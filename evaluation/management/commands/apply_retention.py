from typing import Any

from conversations.management.base import CompassCommand
from evaluation.erasure.retention import apply_retention


class Command(CompassCommand):
    help = "Remove turns that are past their agent's retention now. A worker does this every hour."

    def handle(self, **options: Any) -> None:
        lines = [f"{agent}: removed {description}" for agent, description in apply_retention().items()]
        self.stdout.write("\n".join(lines) or "Nothing is past its retention.")

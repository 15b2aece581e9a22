"""A worker's loop in the test's own thread, under a clock that the test advances."""

from datetime import timedelta

from django.utils import timezone

from conversations.llm.circuit_breaker import poll_model_outage
from conversations.models import Timer
from evaluation.tasks import judge_due_conversations
from rationale.tasks import explain_due_conversations

MAX_ROUNDS = 200


class InProcessWorker:
    def __init__(self, monkeypatch):
        self.now = timezone.now().replace(hour=0, minute=5)
        monkeypatch.setattr(timezone, "now", lambda: self.now)

    def run_for(self, seconds, *, step=30):
        for _ in range(seconds // step):
            self.now += timedelta(seconds=step)
            poll_model_outage()
            self.run_due_timers()

    def run_due_timers(self):
        for _ in range(MAX_ROUNDS):
            if not Timer.objects.filter(due_at__lte=self.now).exists():
                return
            explain_due_conversations()
            judge_due_conversations()
        raise AssertionError(f"timers are still due after {MAX_ROUNDS} rounds")

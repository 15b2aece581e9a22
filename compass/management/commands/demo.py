from django.conf import settings

from compass.assistant.sample import publish_sample_scorecard
from compass.demo.leasing import load_leasing_conversations
from compass.demo.regression import DEMO_REVIEWER, load_regression
from compass.management.commands import serve


class Command(serve.Command):
    help = "Load invented sample data, then serve it. Safe to repeat, and never calls a model."

    def prepare_database(self) -> None:
        settings.COMPASS_ANTHROPIC_API_KEY = ""
        super().prepare_database()
        self.stdout.write("Loading the invented sample data…")
        publish_sample_scorecard(published_by=DEMO_REVIEWER)
        load_regression()
        load_leasing_conversations()

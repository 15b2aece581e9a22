"""The demo's regression: build 2.4 fails three cases, their Whys cite the prompt, and a punchlist item tracks it."""

from pathlib import Path

from compass.demo.builds import list_builds
from compass.demo.leasing import DEMO_AGENT_SLUG
from conversations.agents import ensure_agent
from conversations.models import Conversation
from evaluation.batches.files import import_batch_file
from evaluation.models import Classification, ItemStatus, PunchlistItem, Run
from evaluation.reviews.classification import ReviewInput, classify_conversations
from evaluation.reviews.punchlist import ItemChange, update_punchlist_item
from evaluation.runs.executor import execute_run
from evaluation.runs.readiness import find_unclassified_failures
from evaluation.runs.services import RunOptions, create_run
from evaluation.runs.targets import FunctionTarget
from evaluation.scorecards.publication import publish_scorecard
from rationale.eligibility import select_eligible_replies
from rationale.services import explain_on_request

DEMO_REVIEWER = "demo"
REVIEWS_BY_BUILD = {
    "2.2": ReviewInput(
        classification=Classification.PRODUCT_BUG, title="Unit names in lower case are missed", owner="Agent team"
    ),
    "2.4": ReviewInput(
        classification=Classification.PRODUCT_BUG,
        title="The prompt's Pets section gives a $500 deposit; it is $300",
        note="The Why cites the Pets section, which changed in this build.",
        owner="Prompt team",
    ),
}


def load_regression() -> None:
    """Run, review and publish each demo build that has no scorecard yet."""
    published_builds = set(
        Run.objects.filter(agent__slug=DEMO_AGENT_SLUG, scorecard__isnull=False).values_list("build", flat=True)
    )
    for build in (build for build in list_builds() if build.name not in published_builds):
        batch = import_batch_file(Path(__file__).with_name("tours-and-fees.yaml"))
        target = FunctionTarget(build, "the invented leasing agent")
        options = RunOptions(attempts=3, build=build.name, purpose=build.purpose)
        run = create_run(batch, ensure_agent(DEMO_AGENT_SLUG), target, options, started_by=DEMO_REVIEWER)
        execute_run(run.pk, target)
        failed_conversations = Conversation.objects.filter(attempt__in=find_unclassified_failures(run))
        for reply in select_eligible_replies().filter(conversation__in=failed_conversations):
            explain_on_request(reply)
        if failed_conversations:
            classify_conversations(list(failed_conversations), REVIEWS_BY_BUILD[build.name], reviewer=DEMO_REVIEWER)
        else:
            for item in PunchlistItem.objects.filter(agent=run.agent_id, title=REVIEWS_BY_BUILD["2.2"].title):
                update_punchlist_item(item, ItemChange(status=ItemStatus.DONE))
        publish_scorecard(run, published_by=DEMO_REVIEWER)

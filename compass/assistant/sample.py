"""Load the invented sample data set and its official batch, `golden-v1`."""

from pathlib import Path

from compass.assistant.chat import AGENT_SLUG
from compass.assistant.datasets.importer import DatasetImportResult, import_dataset
from compass.assistant.datasets.mapping import load_mapping
from conversations.agents import ensure_agent
from evaluation.batches.files import import_batch_file
from evaluation.models import Batch, Scorecard
from evaluation.runs.executor import execute_run
from evaluation.runs.services import RunOptions, create_run
from evaluation.runs.targets import build_assistant_target
from evaluation.scorecards.publication import publish_scorecard

SAMPLE_DIRECTORY = Path(__file__).parent / "datasets" / "invented"


def load_sample() -> tuple[list[DatasetImportResult], Batch]:
    mapping = load_mapping(str(SAMPLE_DIRECTORY / "mapping.yaml"))
    results = [import_dataset(path, mapping) for path in sorted(SAMPLE_DIRECTORY.glob("*.csv"))]
    return results, import_batch_file(SAMPLE_DIRECTORY / "golden-v1.yaml")


def publish_sample_scorecard(published_by: str) -> Scorecard:
    """Load the sample, then run and publish `golden-v1` unless it already has a scorecard."""
    _, batch = load_sample()
    if scorecard := Scorecard.objects.filter(run__batch=batch).order_by("pk").last():
        return scorecard
    target = build_assistant_target()
    run = create_run(batch, ensure_agent(AGENT_SLUG), target, RunOptions(attempts=3))
    execute_run(run.pk, target)
    run.refresh_from_db()
    return publish_scorecard(run, published_by=published_by)

from datetime import UTC, datetime

import pytest

from conversations.storage.layouts import StoredField
from conversations.storage.versioning import VersionedFormat
from evaluation.batches.schemas import BatchSpec
from evaluation.batches.services import save_batch, save_batch_version
from evaluation.models import Batch, Case, Criterion, Run, Scorecard
from evaluation.runs import stored_figures
from evaluation.runs.metrics import compute_figures
from evaluation.runs.stored_figures import SCORECARD_VERSIONS, ScorecardVersion, decode_figures
from evaluation.scorecards.publication import publish_scorecard
from evaluation.scorecards.verification import calculate_content_hash, verify_scorecard
from tests.factories import create_finished_run
from tests.upgrade.formats.samples import ATTEMPTS, BATCH, load_version_1

pytestmark = pytest.mark.django_db

IDENTITY_FIELDS = {"id", "agent", "slug", "batch_slug", "version", "current", "digest", "created_at", "staged_write"}
# The fields that digest version 1 covers, then those that are not content.
KNOWN_FIELDS = {
    Case: {"scenario", "dimension", "turns", "expected", "checks", "judge"} | {"source", "erased"},
    Criterion: {"name", "layer", "dimension", "stage", "checks", "instruction", "applies_to", "required", "advisory"}
    | {"evaluator", "active", "sample_rate"},
}


def save_sample_batch():
    return save_batch(BatchSpec.model_validate(BATCH))


def add_version_2(monkeypatch):
    """Simulate a release that stores one more figure and one more part of the manifest."""
    version_1 = SCORECARD_VERSIONS[1]
    version_2 = ScorecardVersion(
        lambda attempts: {**version_1.build_figures(attempts), "added": len(attempts)},
        lambda run, attempts: {**version_1.build_manifest(run, attempts), "purpose": run.purpose},
    )
    monkeypatch.setitem(SCORECARD_VERSIONS, 2, version_2)
    monkeypatch.setattr(
        stored_figures, "FIGURES_FORMAT", VersionedFormat("figures", [lambda old: {**old, "added": None}])
    )


def add_case_digest_field(monkeypatch):
    """Simulate a release in which cases have one more content field."""
    monkeypatch.setattr(Case, "simulated_field", "", raising=False)
    monkeypatch.setattr(Case, "added_digest_fields", [StoredField("simulated_field", "simulated_field", "")])


def test_every_figures_version_has_its_functions():
    assert list(SCORECARD_VERSIONS) == list(range(1, stored_figures.FIGURES_FORMAT.current_version + 1))


def test_version_1_figures_are_frozen():
    assert SCORECARD_VERSIONS[1].build_figures(ATTEMPTS) == load_version_1("figures")


def test_decode_figures_reads_version_1():
    assert decode_figures(load_version_1("figures")) == compute_figures(ATTEMPTS)


def test_version_1_manifest_is_frozen():
    batch = save_sample_batch()
    run = Run.objects.create(
        pk=7,
        agent=batch.agent,
        batch=batch,
        build="b1",
        target_kind="python",
        target_label="agent:reply",
        attempts_per_case=2,
    )
    run.criteria.set(batch.criteria.all())
    assert SCORECARD_VERSIONS[1].build_manifest(run, ATTEMPTS) == load_version_1("manifest")


def test_content_hash_is_frozen():
    scorecard = Scorecard(
        run_id=7,
        published_by="Ada",
        published_at=datetime(2026, 3, 1, tzinfo=UTC),
        waiver_reason="Known.",
        waived=["unhealthy"],
        other_runs=1,
        figures=load_version_1("figures"),
        manifest=load_version_1("manifest"),
    )
    assert calculate_content_hash(scorecard) == load_version_1("content_hash")


def test_verify_scorecard_uses_the_published_version(monkeypatch):
    scorecard = publish_scorecard(create_finished_run(), published_by="Ada")
    add_version_2(monkeypatch)
    assert verify_scorecard(scorecard) == []


def test_verify_scorecard_accepts_run_finished_under_earlier_version(monkeypatch):
    run = create_finished_run()
    add_version_2(monkeypatch)
    scorecard = publish_scorecard(run, published_by="Ada")
    assert scorecard.figures["format_version"] == 2
    assert verify_scorecard(scorecard) == []


def test_verify_scorecard_detects_change_that_only_version_2_covers(monkeypatch):
    add_version_2(monkeypatch)
    scorecard = publish_scorecard(create_finished_run(), published_by="Ada")
    Run.objects.update(purpose="Changed")
    assert verify_scorecard(scorecard) == ["the stored purpose changed"]


def test_verify_scorecard_detects_downgraded_version(monkeypatch):
    add_version_2(monkeypatch)
    scorecard = publish_scorecard(create_finished_run(), published_by="Ada")
    del scorecard.figures["format_version"], scorecard.figures["added"]
    assert verify_scorecard(scorecard) == ["its content does not fit its hash"]


def test_verify_scorecard_detects_changed_run_figures():
    scorecard = publish_scorecard(create_finished_run(), published_by="Ada")
    Run.objects.update(figures={**scorecard.figures, "passed": 0})
    assert verify_scorecard(scorecard) == ["its figures are not those that its attempts give"]


def test_verify_scorecard_reports_unknown_version(monkeypatch):
    with monkeypatch.context() as newer_release:
        add_version_2(newer_release)
        scorecard = publish_scorecard(create_finished_run(), published_by="Ada")
    [problem] = verify_scorecard(scorecard)
    assert "has format version 2" in problem


def test_case_digests_are_frozen():
    assert dict(save_sample_batch().cases.values_list("slug", "digest")) == load_version_1("case_digests")


def test_criterion_digests_are_frozen():
    assert dict(save_sample_batch().criteria.values_list("slug", "digest")) == load_version_1("criterion_digests")


def test_batch_digest_is_frozen():
    batch = save_batch_version(Batch(slug="empty", title="Title", purpose="Purpose"), [])
    assert batch.digest == load_version_1("empty_batch_digest")


@pytest.mark.parametrize("model", KNOWN_FIELDS)
def test_every_field_is_hashed_or_known_not_to_be_content(model):
    added_fields = {field.attribute for field in model.added_digest_fields}
    unknown_fields = {field.name for field in model._meta.fields} - IDENTITY_FIELDS - KNOWN_FIELDS[model] - added_fields
    assert not unknown_fields, "Add a content field to `added_digest_fields`, and any other field to KNOWN_FIELDS."


def test_added_case_field_makes_no_version_of_unchanged_batch(monkeypatch):
    batch = save_sample_batch()
    add_case_digest_field(monkeypatch)
    assert save_sample_batch() == batch


def test_added_case_field_keeps_scorecard_verified(monkeypatch):
    scorecard = publish_scorecard(create_finished_run(), published_by="Ada")
    add_case_digest_field(monkeypatch)
    assert verify_scorecard(scorecard) == []


def test_verify_scorecard_detects_edit_of_added_case_field(monkeypatch):
    scorecard = publish_scorecard(create_finished_run(), published_by="Ada")
    add_case_digest_field(monkeypatch)
    monkeypatch.setattr(Case, "simulated_field", "fr")
    assert "edited in place" in verify_scorecard(scorecard)[0]

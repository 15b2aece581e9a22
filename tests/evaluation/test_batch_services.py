from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from conversations.agents import ensure_agent
from conversations.db import batching
from evaluation.authoring import staging
from evaluation.batches.schemas import BatchSpec, CaseSpec
from evaluation.batches.services import revise_case, save_batch, save_scenario_batch
from evaluation.batches.staging import StagedBatch, StagedCases
from evaluation.models import Attempt, Batch, BatchCase, Case, Run, Scenario, StagedWrite
from evaluation.runs.services import RunOptions, create_run
from evaluation.runs.targets import build_assistant_target
from tests.factories import create_batch


@pytest.mark.django_db
def test_save_batch_is_idempotent():
    batch = create_batch()
    assert create_batch() == batch


@pytest.mark.django_db
def test_save_batch_creates_version_and_reuses_unchanged_cases():
    first_version = create_batch()
    second_version = create_batch(["Monday", "Saturday"])
    assert second_version.version == 2
    assert Case.objects.count() == 5
    assert first_version.cases.count() == 4


def revise_monday_case():
    return revise_case(Case.objects.get(slug="Monday"), CaseSpec(turns=["Monday?"], scenario="booking"))


@pytest.mark.django_db
def test_revise_case_updates_only_current_batch_version():
    create_batch()
    old_batch = create_batch(["Monday", "Saturday"])
    revised_case = revise_monday_case()
    assert revised_case.version == 2
    assert Batch.objects.get(current=True).get_ordered_cases()[0] == revised_case
    assert old_batch.cases.get(slug="Monday").turns == ["Is Monday free?"]


@pytest.mark.django_db
def test_save_scenario_batch_contains_current_cases():
    create_batch()
    revised_case = revise_monday_case()
    assert list(save_scenario_batch(Scenario.objects.get()).cases.all()) == [revised_case]


def build_large_spec(case_count, turn="Hello", need="Book a tour."):
    return BatchSpec(
        slug=f"size-{case_count}",
        scenarios=[{"slug": f"s{case_count}-{index}", "need": need} for index in range(0, case_count, 2)],
        cases=[
            {"id": f"c{index}", "scenario": f"s{case_count}-{index}", "turns": [turn], "checks": ["not_empty"]}
            for index in reversed(range(case_count))
        ],
    )


def create_assistant_run(batch):
    return create_run(batch, ensure_agent("leasing"), build_assistant_target(), RunOptions(attempts=2))


def count_stored_rows():
    return [model._base_manager.count() for model in (Scenario, Case, Batch, BatchCase, Run, Attempt, StagedWrite)]


@pytest.fixture
def on_pause(monkeypatch):
    """Return a function that sets a callback for each pause between two transactions of five rows."""
    monkeypatch.setattr(staging, "ROWS_PER_TRANSACTION", 5)
    return lambda callback: monkeypatch.setattr(batching, "pause_between_transactions", callback)


def call_once(function):
    pending = [function]
    return lambda: pending and pending.pop()()


@pytest.mark.django_db
def test_save_batch_and_create_run_release_lock_between_chunks(on_pause):
    outer_depth, depths = len(connection.atomic_blocks), []
    on_pause(lambda: depths.append(len(connection.atomic_blocks)))
    create_assistant_run(save_batch(build_large_spec(10)))
    # There are 10 scenarios, 10 cases, 10 memberships and 20 attempts.
    assert depths == [outer_depth] * 10


@pytest.mark.django_db
def test_save_batch_shows_only_previous_version_until_published(api, on_pause):
    def fetch_lists():
        return [api.get(f"/api/v1/{name}/").json()["results"] for name in ("scenarios", "cases", "batches")]

    save_batch(build_large_spec(10))
    expected, observed = fetch_lists(), []
    on_pause(lambda: observed.append(fetch_lists()))
    save_batch(build_large_spec(10, "Changed", "Changed."))
    assert observed[:5] == [expected] * 5
    assert set(Case.objects.filter(current=True).values_list("version", flat=True)) == {2}


@pytest.mark.django_db
def test_create_run_hides_run_and_attempts_until_published(api, on_pause):
    batch, observed = save_batch(build_large_spec(5)), []
    on_pause(lambda: observed.extend(api.get(f"/api/v1/{name}/").json()["results"] for name in ("runs", "attempts")))
    create_assistant_run(batch)
    assert observed == [[]] * 4


@pytest.mark.django_db
def test_save_batch_inserts_no_row_for_unchanged_content(on_pause):
    batch = save_batch(build_large_spec(10))
    on_pause(lambda: pytest.fail("a row was staged"))
    assert save_batch(build_large_spec(10)) == batch


@pytest.mark.django_db
@pytest.mark.parametrize("other_turn", ["Other", "Hello"])
def test_save_batch_follows_concurrent_save(on_pause, other_turn):
    save_batch(build_large_spec(10))
    on_pause(call_once(lambda: save_batch(build_large_spec(10, other_turn, "Other."))))
    batch = save_batch(build_large_spec(10, "Mine", "Mine."))
    assert Batch.objects.get(current=True) == batch
    assert [case.turns for case in batch.cases.filter(current=True)] == [["Mine"]] * 10
    assert Scenario.objects.get(slug="s10-0").need == "Mine."


@pytest.mark.django_db
def test_save_batch_restarts_if_discarded_while_stalled(on_pause, monkeypatch):
    monkeypatch.setattr(staging, "INACTIVITY_TIMEOUT", timedelta(0))
    on_pause(call_once(staging.delete_abandoned_writes))
    save_batch(build_large_spec(10))
    assert count_stored_rows() == [10, 10, 1, 10, 0, 0, 0]


@pytest.mark.django_db
def test_delete_abandoned_writes_removes_rows_of_killed_process(monkeypatch):
    batch = save_batch(build_large_spec(2))
    expected = count_stored_rows()
    write = StagedWrite.objects.create(active_at=timezone.now())
    cases = StagedCases(write, None, "new", build_large_spec(4).cases)
    StagedBatch(write, Batch(slug="new"), cases.ids, [])
    run = Run.objects.create(staged_write=write, agent=ensure_agent("leasing"), batch=batch, attempts_per_case=1)
    Attempt.objects.create(run=run, case=batch.cases.first(), number=1)
    staging.delete_abandoned_writes()
    assert Case.including_staged.count() == 6
    monkeypatch.setattr(staging, "INACTIVITY_TIMEOUT", timedelta(0))
    staging.delete_abandoned_writes()
    assert count_stored_rows() == expected


@pytest.mark.django_db
def test_save_batch_updates_declared_scenarios():
    save_batch(build_large_spec(2))
    save_batch(build_large_spec(2, need="Changed."))
    assert dict(Scenario.objects.values_list("slug", "need")) == {"s2-0": "Changed.", "s2-1": ""}


@pytest.mark.django_db
def test_create_run_orders_attempts_by_number_then_case():
    attempts = create_assistant_run(save_batch(build_large_spec(12))).attempts.order_by("pk")
    expected = [(number, f"c{index}") for number in (1, 2) for index in reversed(range(12))]
    assert list(attempts.values_list("number", "case__slug")) == expected


@pytest.mark.django_db
@pytest.mark.parametrize("table", ["evaluation_batchcase", "evaluation_attempt"])
def test_failed_last_write_leaves_no_partial_batch_or_run(table):
    def fail_insert(execute, sql, *args):
        if sql.startswith(f'INSERT INTO "{table}"'):
            raise OperationalError("disk I/O error")
        return execute(sql, *args)

    with connection.execute_wrapper(fail_insert), pytest.raises(OperationalError):
        create_assistant_run(save_batch(build_large_spec(4)))
    assert count_stored_rows() == ([4, 4, 1, 4, 0, 0, 0] if table == "evaluation_attempt" else [0] * 7)


@pytest.mark.django_db
@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL scans small tables")
def test_staged_scenario_lookup_uses_index():
    """Without it, changing every scenario of a batch takes quadratic time."""
    assert "scenario_staged" in Scenario.including_staged.filter(staged_write=1, slug="a").explain()

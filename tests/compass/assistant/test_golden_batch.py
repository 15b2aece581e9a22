import pytest

from compass.assistant import pipeline
from compass.assistant.catalog import Catalog
from compass.assistant.query import aggregates, periods
from compass.assistant.rendering import renderer
from compass.assistant.sample import load_sample, publish_sample_scorecard
from conversations.agents import ensure_agent
from evaluation.runs.executor import execute_run
from evaluation.runs.services import RunOptions, create_run
from evaluation.runs.stored_figures import load_run_figures
from evaluation.runs.targets import build_assistant_target
from tests.compass.assistant import golden


def test_golden_batch_file_matches_generator():
    assert (golden.SAMPLE_DIRECTORY / "golden-v1.yaml").read_text() == golden.build_batch_yaml()


def test_publish_sample_scorecard_passes_every_case_and_is_idempotent(transactional_db):
    scorecard = publish_sample_scorecard("tests")
    figures = load_run_figures(scorecard.run)
    assert figures.cases >= 80
    assert figures.passed == 3 * figures.cases
    assert figures.health.healthy is True
    assert len(figures.dimensions) == 8
    assert publish_sample_scorecard("tests") == scorecard


def wrap_function(monkeypatch, owner, name, wrapper):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: wrapper(original, *arguments))


def reverse_sort_order(monkeypatch):
    wrap_function(
        monkeypatch,
        aggregates,
        "_rank_districts",
        lambda rank, values, order, limit: rank(values, "asc" if order == "desc" else "desc", limit),
    )


def drop_filters(monkeypatch):
    wrap_function(
        monkeypatch,
        pipeline,
        "plan_question",
        lambda plan, *arguments: plan(*arguments).model_copy(update={"filters": ()}),
    )


def replace_missing_with_zero(monkeypatch):
    def get_cell_or_zero(get_cell, *arguments):
        cell = get_cell(*arguments)
        return cell._replace(value=0) if cell.value is None and cell.source else cell

    wrap_function(monkeypatch, Catalog, "get_cell", get_cell_or_zero)


def select_wrong_year(monkeypatch):
    monkeypatch.setattr(
        periods,
        "_resolve_year",
        lambda year_text, available_years, interpretations: (
            available_years[-1] if year_text != "newest" else available_years[0]
        ),
    )


def remove_citations(monkeypatch):
    def build_uncited_artifacts(build_artifacts, *arguments):
        return [artifact | {"citations": []} for artifact in build_artifacts(*arguments)]

    wrap_function(monkeypatch, renderer, "build_artifacts", build_uncited_artifacts)


@pytest.mark.parametrize(
    ("inject_fault", "scenario", "dimension", "stage"),
    [
        (reverse_sort_order, "sort", "sort", "execute"),
        (drop_filters, "filter", "filter", "plan"),
        (replace_missing_with_zero, "coverage-state", "coverage_state", "execute"),
        (select_wrong_year, "data-fidelity", "data_fidelity", "resolve"),
        (remove_citations, "citation", "citation", "render"),
    ],
)
def test_golden_batch_attributes_fault_to_dimension_and_stage(
    transactional_db, monkeypatch, inject_fault, scenario, dimension, stage
):
    _, batch = load_sample()
    inject_fault(monkeypatch)
    target = build_assistant_target()
    run = create_run(batch, ensure_agent("compass"), target, RunOptions(attempts=1, scenario=scenario))
    execute_run(run.pk, target)
    run.refresh_from_db()
    [failures] = load_run_figures(run).failure_groups
    assert failures.dimension == dimension
    assert failures.stage == stage
    assert failures.attempts >= 5

"""Test the pipeline on the real files, against independently computed answers."""

import json

import pytest

from compass.assistant.datasets.mapping import load_mapping


@pytest.fixture(params=["ask_illinois", "ask_all_sources"])
def ask(request):
    return request.getfixturevalue(request.param)


def assert_cell(answer, cell, rows=None):
    [row] = [
        candidate
        for candidate in rows or answer.rows
        if candidate["id"] == f"rcdt:{cell['rcdt']}" and candidate["year"] == cell["year"]
    ]
    [source] = [citation for citation in answer.artifacts[0]["citations"] if citation["marker"] == row["source"]]
    assert row["value"] == cell["value"]
    assert row["row"] == cell["row"]
    assert source["file"] == cell["file"]
    assert cell["column"] in source["columns"]
    assert (f"${cell['value']:,}" if cell["value"] else "not addressed") in answer.text


def assert_denominators(answer, expected_denominators):
    figure_keys = {
        "rows_in_file": "listed",
        "rows_matching_filter": "matching",
        "yes": "count",
        "blank": "without_value",
    }
    if "districts_asked" in expected_denominators:
        assert sum(row["value"] is not None for row in answer.rows) == expected_denominators["with_value"]
        return
    for name, expected_count in expected_denominators.items():
        assert answer.figures[figure_keys.get(name, name)] == expected_count
        assert name == "without_value" or f"{expected_count}" in answer.text


def test_answers_match_known_answers(ask, shared_data):
    questions = json.loads((shared_data / "illinois-teacher-salaries/known-answers.json").read_text())["questions"]
    assert len(questions) == 16
    for question in questions:
        answer, expected = ask(*question["turns"]), question["answer"]
        assert answer.guard["action"] == "passed", question["turns"]
        if "candidates" in expected:
            assert set(answer.resolved["candidates"]) == {
                f"rcdt:{candidate['rcdt']}" for candidate in expected["candidates"]
            }
            continue
        assert_denominators(answer, question["denominator"])
        for cell in [expected.get("second", expected), *expected.get("values", [])]:
            if "rcdt" in cell:
                assert_cell(answer, cell)
        for cell in [*expected.get("other_years", []), *filter(None, [expected.get("earlier")])]:
            assert_cell(answer, cell, answer.figures["nearest_reported"])
        if "ranking" in expected:
            assert [{key: row[key] for key in expected["ranking"][0]} for row in answer.rows] == expected["ranking"]
        if "districts" in expected:
            assert sorted(row["district"] for row in answer.rows) == expected["districts"]
        for key in {"count", "mean", "median", "difference"} & expected.keys():
            assert f"{expected[key]:,}**" in answer.text
        if phrase := {
            "district not in the data": "out of universe",
            "district absent in that year": "not reviewed",
        }.get(expected.get("state")):
            assert phrase in answer.text


@pytest.mark.parametrize(
    ("question", "figure"),
    [
        ("How much does Chicago spend per pupil?", "$25,599"),
        ("How many students did Jefferson County, Kentucky have in 2010-11?", "97,331"),
        ("Total enrollment in Kentucky in 2010-11", "672,958"),
        ("How many children are in poverty in Chicago?", "100,533"),
        ("What is the population of Chicago Public Schools?", "2,704,044"),
        ("Which district spends the most per pupil?", "13,159 districts with a value, out of 13,815"),
        ("Free lunch students in Woodford County, Kentucky in 2004-05", "not applicable"),
    ],
)
def test_national_sources_return_expected_figure(ask_all_sources, question, figure):
    assert figure in ask_all_sources(question).text


def test_complement_of_count_is_unclear(ask_all_sources):
    assert ask_all_sources("How many children in Chicago are not in poverty?").outcome == "unclear"


def test_catalog_merges_district_across_publishers(all_catalogs):
    assert all_catalogs.real.name_index.by_id["15016299025"].ids == ["rcdt:15016299025", "nces:1709930"]


def test_catalog_uses_newest_name_of_renamed_district(ask_all_sources):
    rows = ask_all_sources("How has Dupo's starting salary changed?").rows
    assert [(row["district"], row["coverage"]) for row in rows] == [("Comm Unit School District No 196", "covered")] * 3


def test_change_query_returns_one_change_per_district(ask_all_sources):
    assert len(ask_all_sources("Payson starting salary over time").figures["changes"]) == 1


def test_implausible_value_is_shown_and_flagged(ask_illinois):
    text = ask_illinois("Tri Point bachelor's max").text
    assert "$5,994" in text
    assert "Far outside the usual range" in text


def test_select_catalog_defaults_to_real_data(ask_all_sources):
    assert ask_all_sources("top 1000 starting salaries").figures["listed"] == 911


def test_select_catalog_uses_sample_for_its_state(ask_all_sources):
    assert ask_all_sources("top 3 starting salaries in Westmark").figures["listed"] == 32


def test_select_catalog_uses_sample_for_its_district(ask_all_sources):
    assert "invented" in ask_all_sources("Brindlemoor starting salary").text


def test_select_catalog_returns_to_real_data_for_real_state(ask_all_sources):
    answer = ask_all_sources("Brindlemoor pay", "Top 3 by spending per pupil in New York")
    assert [row["state"] for row in answer.rows] == ["New York"] * 3


@pytest.mark.parametrize(
    "template",
    ["What is the {} in Addison SD 4?", "Top 3 districts by {}", "How has the {} changed in Alton?", "median {}"],
)
def test_every_metric_label_resolves_and_passes_guard(ask_illinois, template):
    for key, metric in load_mapping("illinois-teacher-salaries").metrics.items():
        if metric.is_numeric or "Addison" in template:
            answer = ask_illinois(template.format(metric.label))
            assert answer.resolved.get("metrics") == [key], metric.label
            assert answer.guard["action"] == "passed", metric.label

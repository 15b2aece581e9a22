from compass.assistant import pipeline


def reverse_result_rows(monkeypatch):
    execute_query = pipeline.execute_query

    def execute_reversed(query, catalog):
        result = execute_query(query, catalog)
        result.rows.reverse()
        return result

    monkeypatch.setattr(pipeline, "execute_query", execute_reversed)


def test_guard_blocks_reversed_truncated_ranking(ask_sample, monkeypatch):
    reverse_result_rows(monkeypatch)
    assert ask_sample("top 3 starting salaries").guard["action"] == "blocked"


def test_guard_repairs_reversed_complete_ranking(ask_sample, monkeypatch):
    expected = ask_sample("top 20 starting salaries in big districts")
    reverse_result_rows(monkeypatch)
    repaired = ask_sample("top 20 starting salaries in big districts")
    assert repaired.guard["action"] == "repaired"
    assert repaired.text == expected.text
    assert repaired.rows == expected.rows


def test_guard_blocks_unsupported_figure(ask_sample, monkeypatch):
    render_result = pipeline.render_result

    def render_wrong_figure(query, result):
        reply, artifacts = render_result(query, result)
        return reply.replace("48,448", "61,357"), artifacts

    monkeypatch.setattr(pipeline, "render_result", render_wrong_figure)
    blocked = ask_sample("Ostwyck starting salary")
    assert blocked.guard["action"] == "blocked"
    assert blocked.artifacts == []
    assert "61,357" not in blocked.text

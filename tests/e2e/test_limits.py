import gzip
import json
import sys

import pytest

from tests.support.limits import send_over_limit_requests
from tests.support.turns import build_turn_json


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap the memory of another process")
def test_over_limit_input_is_rejected_with_cause_under_memory_limit(make_install):
    install = make_install().start()
    assert [
        rejection
        for rejection in send_over_limit_requests(install)
        if rejection.status >= 500 or not rejection.has_expected_message
    ] == []
    for table in ("conversations_conversation", "conversations_waitingspans", "evaluation_batch"):
        assert install.execute_sql(f"SELECT count(*) FROM {table}") == [(0,)]
    install.send_turns(build_turn_json())


def compress_in_two_streams(turn):
    body = json.dumps(turn).encode()
    return gzip.compress(body[:50]) + gzip.compress(body[50:])


def post_gzip(api, body):
    return api.generic("POST", "/api/v1/turns/", body, content_type="application/json", HTTP_CONTENT_ENCODING="gzip")


def test_turns_accept_multistream_gzip_with_json_punctuation_in_text(api):
    # Punctuation inside a string must not count towards the limit on JSON values.
    body = compress_in_two_streams(build_turn_json(reply='\\", [{' * 500_000))
    assert post_gzip(api, body).status_code == 201


def test_turns_reject_truncated_gzip(api):
    body = compress_in_two_streams(build_turn_json(reply='\\", [{' * 500_000))
    assert "cut short" in post_gzip(api, body[:-1]).text

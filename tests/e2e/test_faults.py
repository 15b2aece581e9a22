import shutil

from django.db import connection

from conversations.ingestion.service import record_turns
from evaluation.criteria.schemas import CriterionSpec
from evaluation.criteria.services import save_criterion
from evaluation.judging.services import judge_conversation
from tests.factories import build_turn
from tests.support.dependencies import require_program
from tests.support.faults import JUDGE_CRITERION, build_valid_response, run_with_faults
from tests.support.servers import find_postgres_bin_directory


def test_no_data_is_lost_or_duplicated_under_each_fault(database_vendor):
    require_program(
        database_vendor == "sqlite" or (find_postgres_bin_directory() and shutil.which("redis-server")),
        "PostgreSQL or Redis",
    )
    # With a pool this small, a thread that fails to release its connection stalls the workers, as it would at scale.
    small_pool = {"COMPASS_DATABASE_CONNECTIONS": 3}
    figures, violations = run_with_faults(
        database_vendor, turn_count=160, rounds=1, pause=0.3, settle_seconds=120, **small_pool
    )
    assert {name: count for name, count in violations.items() if count} == {}
    assert figures["turns acknowledged"] == 160
    assert figures["explained"] == 160
    assert figures["judged by the model"] > 0


def test_judge_conversation_stores_no_duplicate_after_concurrent_pass(transactional_db, claude):
    save_criterion(CriterionSpec(**JUDGE_CRITERION | {"sample_rate": 1}))
    conversation = record_turns([build_turn()]).turns[0].conversation

    def respond_after_concurrent_pass(request):
        claude.respond = build_valid_response
        judge_conversation(conversation.pk)
        connection.close()
        return build_valid_response(request)

    claude.respond = respond_after_concurrent_pass
    assert judge_conversation(conversation.pk) == 0
    judge_conversation(conversation.pk)
    assert len(claude.requests) == 2
    assert conversation.verdicts.filter(evaluator="judge").count() == 1

import pytest

from rationale.grounding.receipt import receipt_for
from tests.factories import build_reply_evidence

ROOM = {"room": "Loft", "nightly_rate": 215, "cleaning_fee": 62, "resort_fee": 19, "beds": 2, "floor": 7}


def get_amount_status(reply):
    evidence = build_reply_evidence(reply, user="What would 3 nights be, and what else do you offer?", result=ROOM)
    return receipt_for(evidence)[-1].status


@pytest.mark.parametrize("reply", ["A spa pass costs $138.", "Valet parking is $171.", "Boat trips are **$353** each."])
def test_absent_list_price_is_unsupported(reply):
    assert get_amount_status(reply) == "unsupported"


@pytest.mark.parametrize("reply", ["Your stay costs $764.", "The room is $764.", "Three nights cost $764."])
def test_price_that_may_be_computed_for_the_user_is_not_accused(reply):
    assert get_amount_status(reply) in ("computed", "unverifiable")

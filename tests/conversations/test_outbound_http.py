import httpx2
import pytest

from conversations.outbound_http import post_to_allowed_address
from tests.support.webhook import WebhookReceiver


@pytest.mark.parametrize(("headers", "expected"), [({}, "Compass"), ({"user-agent": "Leasing"}, "Leasing")])
def test_post_to_allowed_address_sends_user_agent(headers, expected):
    with WebhookReceiver() as receiver, httpx2.HTTPTransport() as transport:
        post_to_allowed_address(transport, receiver.url, headers, b"{}", 5).close()
    [(_, received_headers)] = receiver.requests
    assert httpx2.Headers(received_headers)["User-Agent"] == expected

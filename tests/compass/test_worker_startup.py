"""Test the order in which a worker starts."""

from types import SimpleNamespace

from compass.server import lifecycle
from conversations.llm import client


def test_worker_loads_model_client_before_taking_tasks(claude):
    client._build_client.cache_clear()
    loaded_resources = []

    def start():
        loaded_resources.extend("messages" in vars(sdk_client) for sdk_client in client._build_client.cache.values())

    lifecycle._run_live_worker(SimpleNamespace(start=start))
    assert loaded_resources == [True]

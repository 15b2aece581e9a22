import pytest
from django.db import models
from django.test.utils import isolate_apps

from conversations.db.bulk_sql import build_row


@pytest.fixture
def model():
    with isolate_apps("conversations"):

        class Tagged(models.Model):
            metadata = models.JSONField(default=dict)
            retry_count = models.IntegerField(default=3)

            class Meta:
                app_label = "conversations"

        yield Tagged


def test_build_row_calls_callable_default_for_each_row(model):
    build_row(model).metadata["key"] = "value"
    assert build_row(model).metadata == {}


def test_build_row_applies_constant_default(model):
    assert build_row(model).retry_count == 3


def test_build_row_prefers_argument_to_callable_default(model):
    assert build_row(model, metadata={"key": "value"}).metadata == {"key": "value"}

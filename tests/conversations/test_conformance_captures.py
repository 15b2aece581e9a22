"""Replay the spans that real frameworks sent in the conformance suite, against the suite's own expectations."""

import gzip
import re

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from conformance.captures import get_capture_path
from conformance.expectations import find_mismatches
from conformance.scenarios import DIALECTS, build_scenarios
from conformance.senders import read_pinned_versions
from conformance.table import MANUAL_PATH, render_row
from conversations.models import Agent
from conversations.recipes import RECIPES
from conversations.views.intake_report import build_intake_report

pytestmark = pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.slug)


def read_capture(recipe):
    return gzip.decompress(get_capture_path(recipe.slug).read_bytes())


def post_spans(client, body):
    response = client.post("/v1/traces", body, content_type="application/x-protobuf")
    assert (response.status_code, response.content) == (200, b"")


def list_mismatches(recipe, api):
    mismatches = find_mismatches(recipe.slug, lambda path, params: api.get(path, params).json())
    return [f"{name}: {mismatch}" for name in mismatches for mismatch in mismatches[name]]


def test_capture_gives_expected_turns(recipe, key_client, api):
    post_spans(key_client("ingest", agent=recipe.slug), read_capture(recipe))
    assert list_mismatches(recipe, api) == []


@pytest.mark.sqlite_only
def test_capture_gives_expected_turns_if_outer_spans_arrive_first(recipe, key_client, api):
    client = key_client("ingest", agent=recipe.slug)
    for keeps_roots in (True, False):
        request = ExportTraceServiceRequest.FromString(read_capture(recipe))
        for scope in (scope for group in request.resource_spans for scope in group.scope_spans):
            for span in [span for span in scope.spans if bool(span.parent_span_id) == keeps_roots]:
                scope.spans.remove(span)
        post_spans(client, request.SerializeToString())
    assert list_mismatches(recipe, api) == []


@pytest.mark.sqlite_only
def test_intake_report_names_only_the_content_setting(recipe, key_client):
    post_spans(key_client("ingest", agent=recipe.slug), read_capture(recipe))
    hint_counts = build_intake_report(Agent.objects.all()).hint_counts
    assert [(hint.problem, count) for hint, count in hint_counts.items()] == [("No content", 1)]
    assert DIALECTS[recipe.slug].content_setting in next(iter(hint_counts)).fix


def test_manual_shows_passing_row_with_pinned_versions(recipe):
    no_mismatches = {name: [] for name in build_scenarios(recipe.slug)}
    assert render_row(recipe, read_pinned_versions(), no_mismatches) in MANUAL_PATH.read_text()


def test_recipe_installs_only_packages_that_suite_pins(recipe):
    assert set(recipe.packages) <= read_pinned_versions().keys()


def test_capture_holds_no_detail_of_machine(recipe):
    assert re.findall(rb"/(?:home|root|tmp|usr|Users)/\S*|site-packages|host\.name", read_capture(recipe)) == []

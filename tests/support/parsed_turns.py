"""Assemble a turn from spans without a database, and read its parts."""

from conversations.parsers.otlp.assemble import assemble_turn
from conversations.parsers.otlp.decode import decode_json
from tests.support.spans import build_export_request


def parse_turn(*spans, **resource):
    decoded = decode_json(build_export_request(spans, **resource))
    assert decoded.rejections == []
    return assemble_turn(decoded.spans, "leasing")


def list_message_contents(turn):
    return [message.content for message in turn.messages]


def filter_steps(turn, step_type):
    return [step for step in turn.trace.steps if step.type == step_type]


def list_tool_calls(turn):
    return [(step.name, step.input, step.output) for step in filter_steps(turn, "tool_call")]

"""Random mutation of JSON values, for the fuzz tests of the parsers."""

import copy
import json

MESSAGE_KEYS = [
    "role",
    "type",
    "content",
    "parts",
    "message",
    "messages",
    "text",
    "id",
    "name",
    "function",
    "tool_calls",
    "0",
    "choices",
    "delta",
    "output",
]
EDGE_CASE_VALUES = [
    None,
    True,
    0,
    -1,
    2**70,
    1.5,
    float("nan"),
    "",
    " ",
    "\0",
    "\ud800",
    "[{",
    '{"a',
    "x" * 300,
    "9" * 5000,
]
EDGE_CASE_VALUES += [
    "user",
    "tool",
    "text",
    "tool_use",
    "tool_result",
    "image",
    "__REDACTED__",
    "<think>",
    "[" * 150 + "]" * 150,
    [],
    {},
]


def generate_edge_case(rng):
    value = copy.deepcopy(rng.choice(EDGE_CASE_VALUES))
    for _ in range(rng.choice([0, 0, 1, 2, 3])):
        value = rng.choice([[value], {rng.choice(MESSAGE_KEYS): value}])
    return value


def mutate_value(value, rng):
    """Replace, add or remove one element of `value` at any depth, including inside JSON that is stored as a string."""
    if isinstance(value, str) and value[:2] in ("[{", '{"') and value[-1] in "]}" and rng.random() < 0.9:
        return json.dumps(mutate_value(json.loads(value), rng))
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return generate_edge_case(rng)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    elif isinstance(value, dict) and rng.random() < 0.1:
        value[rng.choice(MESSAGE_KEYS)] = generate_edge_case(rng)
    else:
        value[key] = mutate_value(value[key], rng)
    return value

"""Hooks that the Schemathesis subprocess loads."""

import os

import schemathesis


@schemathesis.hook
def before_call(context, case, **options):
    # Replace every generated target URL with that of the test's own server.
    if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
        case.body["url"] = os.environ["TARGET_URL"]
    # Map ids to existing rows, so that success responses are validated as well as errors.
    for parameters in (case.path_parameters, case.body):
        for name, value in list(parameters.items()) if isinstance(parameters, dict) else []:
            if (name == "id" or name.endswith("_id")) and str(value).isascii() and str(value).isdigit():
                parameters[name] = type(value)(int(value) % 4 + 1)
            # Exceeding a list limit generates bodies of hundreds of megabytes. test_limits.py covers those.
            if isinstance(value, list):
                del value[300:]

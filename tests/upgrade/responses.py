"""Fetching API responses, and comparing them with those recorded from a release."""

import json

CRITERIA_LIST = "/api/v1/criteria/?limit=500.results"
BATCHES_PATH = "/api/v1/batches/"


def fetch_all_pages(install, path):
    """Return the JSON at `path` with the `results` of all pages joined, and with URLs made relative."""
    response = install.http.get(path)
    assert response.is_success, f"GET {path}: {response.status_code} {response.text}"
    body = json.loads(response.text.replace(install.url, ""))
    if body.get("next"):
        body |= {"next": None, "results": body["results"] + fetch_all_pages(install, body["next"])["results"]}
    return body


def find_differences(expected, actual, location=""):
    """Yield a description of each value in `expected` that `actual` lacks or changes. `actual` may have more keys."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key not in actual:
                yield f"{location}.{key} is missing"
            elif f"{location}.{key}" == CRITERIA_LIST or (key == "criteria" and location.startswith(BATCHES_PATH)):
                # A release may add default criteria, and the API does not order a batch's criteria.
                yield from find_differences(_index_by_id(value), _index_by_id(actual[key]), f"{location}.{key}")
            else:
                yield from find_differences(value, actual[key], f"{location}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            yield f"{location}: expected {len(expected)} items, got {len(actual)}"
            return
        for index, (expected_item, actual_item) in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(expected_item, actual_item, f"{location}[{index}]")
    elif expected != actual:
        yield f"{location}: expected {expected!r}, got {actual!r}"


def _index_by_id(rows):
    return {row["id"]: row for row in rows}

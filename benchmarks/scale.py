"""Time every endpoint, filter and page at 10,000 and at 1,000,000 messages, on both databases.

Both installs run concurrently and requests alternate between them, so that changes in machine speed affect both.
"""

import argparse
import html
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import urlencode

from benchmarks.measurement import calculate_percentile, create_temporary_install, parse_args_with_vendors, print_table
from benchmarks.scale_data import clone_install, count_messages, multiply_rows_by_ten, populate_install, vacuum_database
from tests.support.turns import build_turn_json

MAX_ROUNDS, MIN_ROUNDS, SECONDS_PER_REQUEST = 20, 5, 0.25
TODAY = datetime.now(UTC).date()
LAST_WEEK = TODAY - timedelta(days=7)
VALUES_BY_TYPE = {"boolean": ["true", "false"], "number": [1], "integer": [1]}
# Values for each filter without choices in the schema: where selectivity matters, a common, a rare and an absent one.
VALUES_BY_FILTER = {
    "agent": ["live", "demo-leasing"],
    "batch": ["golden-v1"],
    "build": ["none"],
    "case": ["none"],
    "criterion": ["empty-reply", "lost-constraint"],
    "dimension": ["selection"],
    "end_user": ["nobody"],
    "external_id": ["rare"],
    "failed_at": ["selection/"],
    "family": ["unsupported-values", "none"],
    "model": ["evidence-2", "other"],
    "owner": ["nobody"],
    "scenario": ["none"],
    "search": ["zanzibar", "7504069", "insurance", "the", "gold member refund", "房租"],
    "section": ["Book flight", "none"],
    "since": [TODAY],
    "slug": ["none"],
    "tool": ["get_user_details", "calculate", "none"],
    "trace_id": ["none"],
    "until": [LAST_WEEK],
}
# Combinations that Compass's pages link to, and some whose filters each match many rows but together match none.
FILTER_COMBINATIONS = {
    "/api/v1/conversations/": [
        "agent=live&signal=failure&tool=calculate",
        "agent=demo-leasing&unreviewed=true&family=unsupported-values",
        f"agent=live&family=unsupported-values&is_test=false&since={LAST_WEEK}",
        "agent=demo-leasing&search=the",
        "agent=compass&search=insurance",
        "run=1&attempts=failed",
    ],
    "/api/v1/messages/": [
        f"kind=unsupported&is_test=false&since={TODAY}",
        f"since={TODAY}&until={TODAY}&model=evidence-2&is_test=false&kind=unsupported",
        "agent=demo-leasing&section=Book+flight&driver=prompt",
    ],
}
# These pages accept an endpoint's filters but build their own query.
PAGE_BY_ENDPOINT = {"/api/v1/conversations/": "/admin/conversations/", "/api/v1/messages/": "/admin/replies/"}
_conversation_numbers = count()


@dataclass
class Timing:
    row_count: int | None = None
    latencies: list[float] = field(default_factory=list)

    def record_response(self, response):
        self.latencies.append(response.raise_for_status().elapsed.total_seconds() * 1000)
        if len(self.latencies) == 1:
            self.row_count = count_rows(response)

    def get_percentile(self, fraction):
        """Return a latency percentile, excluding the first request, which is reported separately."""
        return calculate_percentile(self.latencies[1:], fraction)


def count_rows(response):
    if "json" not in response.headers["Content-Type"]:
        return len(re.findall(r"<tr[^>]*>\s*<td", response.text)) or None
    results = response.json().get("results")
    return None if results is None else len(results)


def iter_filter_queries(operation):
    """Yield a query string for each filter value. A new text filter raises KeyError until VALUES_BY_FILTER has it."""
    for parameter in operation.get("parameters", []):
        name, schema = parameter["name"], parameter["schema"]
        if name not in ("cursor", "limit", "format", "lang"):
            values = schema.get("enum") or VALUES_BY_TYPE.get(str(schema["type"])) or VALUES_BY_FILTER[name]
            yield from (urlencode({name: value}) for value in values if value)


def iter_endpoint_urls(install):
    """Yield the URL of each list in the schema, of its first row, and of each of its filters."""
    paths = install.http.get("/api/v1/schema/", params={"format": "json"}).json()["paths"]
    for path in (path for path, methods in paths.items() if "get" in methods and "{" not in path):
        yield path
        if "get" in paths.get(f"{path}{{id}}/", {}):
            yield from (f"{path}{row['id']}/" for row in install.http.get(path).json()["results"][:1])
        for query in [*iter_filter_queries(paths[path]["get"]), *FILTER_COMBINATIONS.get(path, [])]:
            yield f"{path}?{query}"
            if path in PAGE_BY_ENDPOINT:
                yield f"{PAGE_BY_ENDPOINT[path]}?{query}"


def discover_pages(install):
    """Crawl from the home page, and return one URL for each URL pattern."""
    url_by_pattern, pending_urls = {}, ["/admin/"]
    while pending_urls:
        path = pending_urls.pop(0)
        pattern = re.sub(r"\d+", "N", path.partition("?")[0])
        if pattern not in url_by_pattern and not re.search("logout|password|delete|export|history|format=|/add/", path):
            url_by_pattern[pattern] = path
            pending_urls += map(
                html.unescape, re.findall(r'<a [^>]*href="(/admin/[^"#]*)', install.http.get(path).text)
            )
    return sorted(url_by_pattern.values())


def build_body_factories(install):
    """Return a function that builds a request body for each POST path."""
    [conversation] = install.http.get("/api/v1/conversations/?agent=live&limit=1").json()["results"]
    common_fields = {"conversation_id": conversation["id"]}
    return {
        "/api/v1/turns/": lambda: build_turn_json(conversation=f"new-{next(_conversation_numbers)}", is_test=True),
        "/api/v1/guard/": build_turn_json,
        "/api/v1/chat/": lambda: {"message": "The five lowest starting salaries"},
        "/api/v1/feedback/": lambda: {**common_fields, "rating": "down"},
        "/api/v1/reviews/": lambda: {**common_fields, "classification": "product_bug"},
        f"/api/v1/conversations/{conversation['id']}/judge/": dict,
    }


def time_request(installs, path, build_body=None):
    """Time `path` on both `installs` alternately, and return a table row. With `build_body`, send a POST."""
    small, large = timings = Timing(), Timing()
    method, deadline = "POST" if build_body else "GET", None
    for round_index in range(1 + MAX_ROUNDS):
        for install, timing in zip(installs, timings, strict=True):
            timing.record_response(install.http.request(method, path, json=build_body and build_body()))
        deadline = deadline or time.perf_counter() + SECONDS_PER_REQUEST
        if round_index >= MIN_ROUNDS and time.perf_counter() > deadline:
            break
    name = f"POST {path}" if build_body else path
    small_p50, large_p50, large_p95 = small.get_percentile(0.5), large.get_percentile(0.5), large.get_percentile(0.95)
    verdict = "missed" if large_p50 > 2 * small_p50 or large_p95 > 200 else ""
    return [name, small.row_count, large.row_count, small_p50, large_p50, large_p95, large.latencies[0], verdict]


def compare_installs(small, large):
    for path in dict.fromkeys([*iter_endpoint_urls(small), "/metrics", *discover_pages(small)]):
        yield time_request((small, large), path)
    for path, build_body in build_body_factories(small).items():
        yield time_request((small, large), path, build_body)


def measure_database(vendor):
    with create_temporary_install(vendor, COMPASS_DEBOUNCE_SECONDS=2) as small:
        populate_install(small)
        small.kill()
        # Delay all later timers, so that no background task runs during a timed request.
        small.env.update(COMPASS_DEBOUNCE_SECONDS="3600", COMPASS_DEBOUNCE_MAX_SECONDS="3600")
        with clone_install(small) as large:
            multiply_rows_by_ten(large, hours_apart=6)
            multiply_rows_by_ten(large, hours_apart=65)
            for install in (small, large):
                vacuum_database(install)
                install.start().sign_in()
                install.send_turns(build_turn_json(conversation="rare", reply="Zanzibar"))
            small_count, large_count = count_messages(small), count_messages(large)
            rows = list(compare_installs(small, large))
    size_headers = [
        f"rows at {small_count:,}",
        f"rows at {large_count:,}",
        f"p50 at {small_count:,}",
        f"p50 at {large_count:,}",
    ]
    print_table([f"{vendor}, ms", *size_headers, "p95", "first request", ""], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for vendor in parse_args_with_vendors(parser).vendors:
        measure_database(vendor)


if __name__ == "__main__":
    main()

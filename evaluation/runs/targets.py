"""Clients for the agent under test. Each sends the conversation history, returns the response and stores nothing."""

import asyncio
import inspect
import json
import pkgutil
import re
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from django.conf import settings
from django.utils.module_loading import import_string

from conversations.encoding.text import parse_json
from conversations.exceptions import CompassError, InvalidInputError
from conversations.outbound_http import post_to_allowed_address, resolve_allowed_addresses
from evaluation.models import Run, Target, TargetKind

ASSISTANT_AGENT = "compass"
MAX_RESPONSE_BYTES = 16 * 2**20
MAX_CONCURRENCY = 64
TargetRequest = dict[str, Any]


class InvalidResponseError(Exception):
    """The target gave no valid response. `problem` is a category and never quotes the target; `detail` may."""

    def __init__(self, problem: str, detail: str = "") -> None:
        super().__init__(problem)
        self.detail = detail


class TargetClient(Protocol):
    kind: TargetKind
    label: str

    def send_request(self, request: TargetRequest, trace_id: str, timeout: float) -> Any: ...


@dataclass
class FunctionTarget:
    function: Callable[[TargetRequest], Any]
    label: str = "function"
    kind: TargetKind = TargetKind.PYTHON

    def send_request(self, request: TargetRequest, trace_id: str, timeout: float) -> Any:
        response = self.function(request)
        return asyncio.run(response) if inspect.iscoroutine(response) else response


@dataclass
class HttpTarget:
    url: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    model: str = ""
    kind: TargetKind = TargetKind.HTTP

    def __post_init__(self) -> None:
        resolve_allowed_addresses(self.url)
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and value.isascii() and value.isprintable()):
                raise InvalidInputError("a header needs a plain name, and a value of printable ASCII on one line")
        self.label = format_url_label(self.url)

    @cached_property
    def _transport(self) -> Any:
        import httpx2

        return httpx2.HTTPTransport(limits=httpx2.Limits(max_keepalive_connections=MAX_CONCURRENCY, keepalive_expiry=1))

    def send_request(self, request: TargetRequest, trace_id: str, timeout: float) -> Any:
        import httpx2

        if urlsplit(self.url).path.rstrip("/").endswith("/chat/completions"):
            request = {"messages": request["messages"]} | ({"model": self.model} if self.model else {})
        # The parent span ID is a prefix of the trace ID, which is how ingestion recognises an attempt's trace.
        headers = {**self.headers, "traceparent": f"00-{trace_id}-{trace_id[:16]}-01"}
        try:
            response = post_to_allowed_address(
                self._transport, self.url, headers, json.dumps(request).encode(), timeout
            )
            try:
                body = _read_body(response)
            finally:
                response.close()
        except CompassError as error:
            raise InvalidResponseError(str(error)) from None
        except httpx2.TimeoutException:
            raise InvalidResponseError("timed out") from None
        except httpx2.HTTPError as error:
            raise InvalidResponseError(f"the connection failed: {type(error).__name__}") from None
        try:
            if response.is_success:
                return parse_json(body)
            problem = f"HTTP {response.status_code}"
        except InvalidInputError:
            problem = "the response is not JSON"
        raise InvalidResponseError(problem, self._mask_credentials(body[:10_000].decode(errors="replace")))

    def _mask_credentials(self, text: str) -> str:
        """Mask header and query values in `text`, since error pages often echo the request."""
        query_values = [pair.partition("=")[2] for pair in urlsplit(self.url).query.split("&")]
        for secret in (token for value in (*self.headers.values(), *query_values) for token in value.split()[-1:]):
            text = text.replace(secret, "[hidden]")
        return text


def format_url_label(url: str) -> str:
    """Return `url` without its fragment and its query string, which may contain an API key."""
    return urlsplit(url)._replace(query="", fragment="").geturl()[:300]


def _read_body(response: Any) -> bytes:
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise InvalidResponseError(f"the response is over {MAX_RESPONSE_BYTES >> 20} MiB")
    return bytes(body)


def build_assistant_target() -> FunctionTarget:
    return FunctionTarget(import_string(settings.COMPASS_ASSISTANT), "assistant", TargetKind.ASSISTANT)


def build_http_target(target: Target) -> HttpTarget:
    return HttpTarget(target.url, target.headers, target.model)


def resolve_run_target(run: Run) -> TargetClient:
    """Return the target of `run` if a worker can call it: the assistant, or a stored HTTP target."""
    if run.target_kind == TargetKind.ASSISTANT:
        return build_assistant_target()
    if run.target and (target := build_http_target(run.target)).label == run.target_label:
        return target
    raise InvalidInputError(
        f"the target is no longer set as it was, or is a command's: use `run_batch --resume {run.pk}`"
    )


def resolve_named_target(name: str, headers: dict[str, str], model: str = "") -> TargetClient:
    """Resolve the `--target` value `name`. Use only for the command line, since it can load any Python function."""
    if name == "assistant":
        return build_assistant_target()
    if "://" in name:
        return HttpTarget(name, headers, model)
    module, _, attribute = name.rpartition(":")
    if not module:
        raise InvalidInputError(f"the target {name!r} is not `assistant`, a URL or module:function")
    sys.path.insert(0, str(Path(module).resolve().parent if module.endswith(".py") else Path.cwd()))
    try:
        function = runpy.run_path(module)[attribute] if module.endswith(".py") else pkgutil.resolve_name(name)
    except Exception as error:
        raise InvalidInputError(f"the target {name} cannot be loaded: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise InvalidInputError(f"the target {name} is not a function")
    return FunctionTarget(function, name[:300])

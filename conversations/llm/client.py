"""The only client for the Claude API. It makes one attempt per call; the caller is responsible for retries."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from threading import Condition
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cachetools import cached
from django.conf import settings
from pydantic import BaseModel, ValidationError

from conversations.db.concurrency import release_connection
from conversations.encoding.text import parse_json, sanitize_json, sanitize_text
from conversations.exceptions import InvalidInputError
from conversations.llm import budget
from conversations.llm.circuit_breaker import apply_circuit_breaker
from conversations.llm.exceptions import ModelError, ModelTimeoutError, OutageError

if TYPE_CHECKING:
    import anthropic

OutputT = TypeVar("OutputT", bound=BaseModel)

CHARACTERS_PER_TOKEN = 3
MAX_RETRY_AFTER_SECONDS = 3600
RETRYABLE_CLIENT_STATUSES = (408, 409, 429)
HINTS_BY_STATUS = {
    401: "check COMPASS_ANTHROPIC_API_KEY",
    403: "check COMPASS_ANTHROPIC_API_KEY",
    404: "check COMPASS_MODEL and COMPASS_ANTHROPIC_BASE_URL",
    400: "check COMPASS_MODEL and the account's credit",
}

_client_condition = Condition()


@dataclass(frozen=True)
class ModelResponse(Generic[OutputT]):
    value: OutputT
    model: str
    input_tokens: int  # Includes the tokens written to and read from the provider's cache.
    output_tokens: int
    cost: float


def is_configured() -> bool:
    return bool(settings.COMPASS_ANTHROPIC_API_KEY)


def initialize_client() -> None:
    """Import the SDK and build the client if a key is set. This takes seconds."""
    if is_configured():
        _get_client().messages  # noqa: B018 - the SDK imports each resource on first access.


def estimate_tokens(text: str) -> int:
    """Return a high estimate of the token count, allowing for JSON and for scripts that need more than English."""
    return len(text.encode()) // CHARACTERS_PER_TOKEN + 1


@apply_circuit_breaker()
def generate_structured_output(
    purpose: str,
    system: str,
    prompt: str,
    output_schema: type[OutputT],
    *,
    model: str | None = None,
    max_tokens: int = 2048,
    cached_prefixes: Sequence[str] = (),
) -> ModelResponse[OutputT]:
    """Return a complete response that validates against `output_schema`, or raise `ModelError`.

    `cached_prefixes` precede `prompt` in the user message, each with a cache marker; the provider allows four.
    The cost is recorded under `purpose`. Call this outside any transaction.
    """
    if not is_configured():
        raise ModelError("COMPASS_ANTHROPIC_API_KEY is not set", retryable=False)
    model = model or settings.COMPASS_MODEL
    # The most expensive case is a cache miss, which writes everything up to the last marker.
    prefix_tokens = estimate_tokens(system + "".join(cached_prefixes)) if cached_prefixes else 0
    uncached_tokens = estimate_tokens(prompt if cached_prefixes else system + prompt)
    reserved_cost = budget.calculate_cost(model, uncached_tokens, max_tokens, cache_write_tokens=prefix_tokens)
    reservation = budget.reserve_spend(purpose, model, reserved_cost)
    token_counts, cost, failure = (0, 0), 0.0, ""
    release_connection()
    try:
        message = _send_request(model, system, _build_content(cached_prefixes, prompt), output_schema, max_tokens)
        usage = message.usage
        input_tokens, output_tokens = usage.input_tokens or 0, usage.output_tokens or 0
        write_tokens, read_tokens = usage.cache_creation_input_tokens or 0, usage.cache_read_input_tokens or 0
        token_counts = (input_tokens + write_tokens + read_tokens, output_tokens)
        cost = budget.calculate_cost(
            model, input_tokens, output_tokens, cache_write_tokens=write_tokens, cache_read_tokens=read_tokens
        )
        return ModelResponse(_parse_output(message, output_schema), model, *token_counts, cost)
    except ModelError as error:
        failure = str(error)
        if isinstance(error, ModelTimeoutError):
            cost = reserved_cost  # The provider may finish the call and bill it.
        raise
    finally:
        budget.finalize_spend(reservation, cost - reserved_cost, *token_counts, failure)


def _get_client() -> "anthropic.Anthropic":
    return _build_client(
        settings.COMPASS_ANTHROPIC_API_KEY, settings.COMPASS_ANTHROPIC_BASE_URL, settings.COMPASS_MODEL_TIMEOUT_SECONDS
    )


# Without the condition, each of a worker's threads would build its own client on the first call.
@cached({}, condition=_client_condition)
def _build_client(api_key: str, base_url: str, timeout: float) -> "anthropic.Anthropic":
    import anthropic

    client = anthropic.Anthropic(
        api_key=api_key,
        base_url=base_url,
        timeout=timeout,
        max_retries=0,
        open_telemetry=False,
        # A redirect would send the transcript and the API key to a host that was not configured.
        http_client=anthropic.DefaultHttpxClient(follow_redirects=False),
    )
    # The SDK always adds ANTHROPIC_CUSTOM_HEADERS, which may hold another application's credentials.
    client._custom_headers = {}
    return client


@cache
def _build_json_schema(output_schema: type[BaseModel]) -> dict[str, Any]:
    import anthropic

    return anthropic.transform_schema(output_schema)


def _build_content(cached_prefixes: Sequence[str], prompt: str) -> "str | list[anthropic.types.TextBlockParam]":
    blocks: list[anthropic.types.TextBlockParam] = [
        {"type": "text", "text": prefix, "cache_control": {"type": "ephemeral"}} for prefix in cached_prefixes
    ]
    return [*blocks, {"type": "text", "text": prompt}] if blocks else prompt


def _send_request(
    model: str,
    system: str,
    content: "str | list[anthropic.types.TextBlockParam]",
    output_schema: type[BaseModel],
    max_tokens: int,
) -> "anthropic.types.Message":
    import anthropic

    client = _get_client()
    try:
        message = client.messages.create(
            model=model,
            max_tokens=max_tokens,
            system=system,
            messages=[{"role": "user", "content": content}],
            output_config={
                "effort": "low",
                "format": {"type": "json_schema", "schema": _build_json_schema(output_schema)},
            },
        )
    except anthropic.APIStatusError as error:
        raise _convert_status_error(error) from None
    except anthropic.APITimeoutError:
        raise ModelTimeoutError from None
    except anthropic.APIError:
        raise OutageError("the model could not be reached") from None
    except ValueError:
        message = None
    if not isinstance(message, anthropic.types.Message) or not message.usage or message.content is None:
        raise OutageError("the model's address answered with something other than a message")
    return message


def _convert_status_error(error: "anthropic.APIStatusError") -> ModelError:
    status = error.status_code
    try:
        retry_after = max(0.0, min(MAX_RETRY_AFTER_SECONDS, float(error.response.headers.get("retry-after", 0))))
    except ValueError:
        retry_after = 0
    hint = f": {HINTS_BY_STATUS[status]}" if status in HINTS_BY_STATUS else ""
    message = f"the model answered HTTP {status}{hint}"
    if status >= 500 or status in RETRYABLE_CLIENT_STATUSES:
        return OutageError(message, retry_after=retry_after)
    return ModelError(message, retryable=False, retry_after=retry_after)


def _parse_output(message: "anthropic.types.Message", output_schema: type[OutputT]) -> OutputT:
    output = sanitize_text("".join(block.text for block in message.content if block.type == "text"))
    if message.stop_reason != "end_turn":
        raise ModelError(f"the model stopped early ({str(message.stop_reason)[:40]})", output=output)
    try:
        return output_schema.model_validate(sanitize_json(parse_json(output)))
    except (InvalidInputError, ValidationError, ValueError):
        raise ModelError("the model's answer was not in the shape asked for", output=output) from None

"""Policies for every route: redirects, host and size checks, the content security policy, and error responses."""

import logging
import sys
from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from compass.operations.health import check_health
from conversations.api.errors import build_retry_headers, to_compass_error
from conversations.api.otlp import JSON_CONTENT_TYPE, PROTOBUF_CONTENT_TYPE, encode_status_body
from conversations.counters import increment_counter
from conversations.db.transactions import is_foreign_key_violation, is_request_thread
from conversations.encoding.text import sanitize_text
from conversations.exceptions import build_body_size_error

logger = logging.getLogger(__name__)

CONTENT_SECURITY_POLICY = "; ".join(
    [
        "default-src 'none'",
        # Unfold uses Alpine.js, which evaluates attributes as code, and sets its colours in an inline style.
        "script-src 'self' 'unsafe-eval'",
        "style-src 'self' 'unsafe-inline'",
        "img-src 'self' data:",
        "font-src 'self'",
        "connect-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)
# The OTLP views enforce the size limit themselves, because their errors must use the request's encoding.
OTLP_PATHS = ("/v1/traces", "/v1/logs")
INTAKE_PATHS = (*OTLP_PATHS, "/api/v1/turns/")
OTLP_PREFIX = "/v1/"
API_PREFIXES = ("/api/", OTLP_PREFIX, "/metrics", "/healthz")


class ApiResponseMiddleware:
    """Replace a redirect of an API request with a 4xx, and count intake responses. Must be the outermost middleware.

    OpenTelemetry's Python exporter counts a 3xx as success, and other clients repeat a redirected POST as a GET.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if 300 <= response.status_code < 400 and "Location" in response and _is_api_request(request):
            redirect, response = response, build_error_response(request, *_describe_redirect(request, response))
            # Keep the CORS and security headers of the inner middleware.
            for name, value in redirect.items():
                if name not in ("Location", "Content-Length"):
                    response.headers.setdefault(name, value)
        if request.path.startswith(INTAKE_PATHS):
            increment_counter("intake_requests", label=str(response.status_code))
        return response


class RequestPolicyMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        is_request_thread.set(True)
        response = _reject_unknown_host(request) or _reject_invalid_request(request) or self.get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if compass_error := to_compass_error(error):
            return build_error_response(request, compass_error.status, sanitize_text(str(compass_error)))
        return handle_not_found(request, error) if is_foreign_key_violation(error) else None


def handle_server_error(request: HttpRequest) -> HttpResponse:
    """Handle exceptions that `process_exception` does not see, such as one from saving the session."""
    if compass_error := to_compass_error(sys.exception()):
        return build_error_response(request, compass_error.status, sanitize_text(str(compass_error)))
    return build_error_response(request, 500, "Something went wrong in Compass. The server's log says where.")


def handle_not_found(request: HttpRequest, exception: object) -> HttpResponse:
    if _is_otlp_request(request):
        return build_error_response(request, 404, _describe_unknown_endpoint(request))
    return build_error_response(
        request, 404, "There is nothing here. It may have been erased, or belong to another agent."
    )


def handle_forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return build_error_response(request, 403, str(exception) or "Your role does not allow this.")


def build_error_response(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    """Return an error as an OTLP status, as JSON or, for a page, as HTML that renders without a database query."""
    headers = build_retry_headers(status)
    if _is_otlp_request(request):
        body, content_type = encode_status_body(request.META, detail)
        return HttpResponse(body, status=status, headers=headers, content_type=content_type)
    if _is_api_request(request) or not request.path.startswith("/admin/"):
        return JsonResponse({"detail": detail}, status=status, headers=headers)
    response = HttpResponse(status=status, headers=headers)
    response.content = render_to_string("error.html", {"title": response.reason_phrase, "detail": detail})
    return response


def _is_otlp_request(request: HttpRequest) -> bool:
    return request.path.startswith(OTLP_PREFIX) or request.content_type == PROTOBUF_CONTENT_TYPE


def _is_api_request(request: HttpRequest) -> bool:
    """Return whether `request` has an API path, or a body that no page sends, as from a misconfigured exporter."""
    has_api_body = request.method == "POST" and request.content_type in (JSON_CONTENT_TYPE, PROTOBUF_CONTENT_TYPE)
    return has_api_body or request.path.startswith(API_PREFIXES)


def _describe_redirect(request: HttpRequest, redirect: HttpResponse) -> tuple[int, str]:
    """Return the status and message that replace `redirect`."""
    location = urlsplit(redirect["Location"])
    if location.scheme == "https" and not request.is_secure():
        return 403, (
            f"This request used plain HTTP, and COMPASS_URL requires HTTPS. Send it to {location.geturl()}, "
            "through a proxy that sets X-Forwarded-Proto."
        )
    if request.path.startswith(API_PREFIXES) and location.path == f"{request.path}/":
        return 404, f"The path needs a trailing slash: {location.path}"
    return 404, _describe_unknown_endpoint(request)


def _describe_unknown_endpoint(request: HttpRequest) -> str:
    return f"{sanitize_text(request.path)} is not an API endpoint. OTLP traces go to /v1/traces, and logs to /v1/logs."


def _reject_unknown_host(request: HttpRequest) -> HttpResponse | None:
    try:
        request.get_host()
    except DisallowedHost:
        # Load balancers send health checks to the process's IP address, which is not in ALLOWED_HOSTS.
        if request.path == "/healthz" and request.method != "POST":
            return check_health(request)
        return build_error_response(
            request, 400, "Compass does not know this host name. Set COMPASS_URL or COMPASS_ALLOWED_HOSTS."
        )
    return None


def _reject_invalid_request(request: HttpRequest) -> HttpResponse | None:
    """Return an error response if the body exceeds the size limit or the URL contains NUL, otherwise None."""
    content_length, max_bytes = str(request.META.get("CONTENT_LENGTH", "")), settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0
    if content_length.isdecimal() and int(content_length) > max_bytes and not request.path.startswith(OTLP_PATHS):
        return build_error_response(request, 413, str(build_body_size_error(max_bytes)))
    # No stored text contains NUL, and PostgreSQL rejects it as a query parameter.
    if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
        return build_error_response(request, 400, "the address holds a NUL character")
    return None

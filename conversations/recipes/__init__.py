"""The set-up of each agent framework, which the Connect page shows and the conformance suite runs.

The files in `code/` are examples for the sender's process. Compass reads them as text and never imports them.
"""

from dataclasses import dataclass, field
from pathlib import Path

CODE_DIRECTORY = Path(__file__).with_name("code")
_PYTHON_PACKAGES = ("opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")
_NODE_PACKAGES = ("@opentelemetry/sdk-trace-node", "@opentelemetry/exporter-trace-otlp-proto")


@dataclass(frozen=True)
class Recipe:
    slug: str
    name: str
    filename: str
    # The framework's own package is the first.
    framework_packages: tuple[str, ...]
    # Environment variables that the framework needs besides those of `build_exporter_settings`.
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def is_python(self) -> bool:
        return self.filename.endswith(".py")

    @property
    def packages(self) -> tuple[str, ...]:
        return self.framework_packages + (_PYTHON_PACKAGES if self.is_python else _NODE_PACKAGES)

    @property
    def install_command(self) -> str:
        return " ".join(["pip" if self.is_python else "npm", "install", *self.packages])

    def read_code(self) -> str:
        return (CODE_DIRECTORY / self.filename).read_text(encoding="utf-8").strip()


RECIPES = (
    Recipe(
        "openai_agents",
        "OpenAI Agents SDK",
        "trace_openai_agents.py",
        ("openai-agents", "openinference-instrumentation-openai-agents"),
    ),
    Recipe("langgraph", "LangGraph", "trace_langgraph.py", ("langgraph", "openinference-instrumentation-langchain")),
    Recipe("pydantic_ai", "Pydantic AI", "trace_pydantic_ai.py", ("pydantic-ai-slim",)),
    Recipe("google_adk", "Google ADK", "trace_google_adk.py", ("google-adk",)),
    Recipe(
        "llamaindex",
        "LlamaIndex",
        "trace_llamaindex.py",
        ("llama-index-core", "openinference-instrumentation-llama-index"),
    ),
    Recipe(
        "anthropic",
        "Anthropic SDK",
        "trace_anthropic.py",
        ("anthropic",),
        {"ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content"},
    ),
    Recipe("vercel_ai", "Vercel AI SDK", "trace_vercel_ai.mjs", ("ai", "@ai-sdk/otel")),
)


def build_exporter_settings(traces_url: str, key: str) -> dict[str, str]:
    """Return the environment variables that direct an OpenTelemetry exporter to `traces_url`, with content."""
    return {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": traces_url,
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"Authorization=Bearer%20{key}",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "10000",
        "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
    }

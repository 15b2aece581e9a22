"""Look up agents by slug. Write operations create a missing agent; read operations never do."""

from pydantic import TypeAdapter

from conversations.encoding.text import sanitize_text
from conversations.exceptions import InvalidInputError, add_error_context
from conversations.models import Agent
from conversations.schemas import AgentSlug


def find_agent(slug: str) -> Agent:
    """Return the agent with `slug`, or raise `InvalidInputError` with a list of the existing slugs."""
    if agent := Agent.objects.filter(slug=sanitize_text(slug)).first():
        return agent
    existing_slugs = ", ".join(Agent.objects.values_list("slug", flat=True)[:20]) or "none yet"
    raise InvalidInputError(f"there is no agent {slug!r} (known: {existing_slugs})")


def ensure_agent(slug: str) -> Agent:
    """Validate `slug` and return its agent, creating it if necessary."""
    with add_error_context("agent"):
        return Agent.objects.get_or_create(slug=TypeAdapter(AgentSlug).validate_python(slug))[0]

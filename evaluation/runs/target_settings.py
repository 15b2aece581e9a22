"""Store the HTTP targets that admins configure for runs executed by workers."""

from typing import Annotated

from pydantic import Field

from conversations.agents import ensure_agent
from conversations.db.transactions import open_write_transaction
from conversations.encoding.text import Sanitized
from conversations.schemas import AgentSlug, InputSchema
from evaluation.models import Target
from evaluation.runs.targets import HttpTarget


class TargetSpec(InputSchema):
    agent: AgentSlug
    name: Annotated[str, Field(min_length=1, max_length=100), Sanitized]
    url: Annotated[str, Field(max_length=2000), Sanitized]
    model: Annotated[str, Field(max_length=100), Sanitized] = ""
    headers: dict[str, str] | None = Field(None, description="Write-only. Left out, those stored are kept.")


def save_target(spec: TargetSpec) -> Target:
    """Create or update the target that `spec` names.

    Changing `url` discards the stored headers. Otherwise anyone who can edit a target could collect its credentials.
    """
    HttpTarget(spec.url, spec.headers or {})  # Raises for an invalid URL or header.
    with open_write_transaction("targets"):
        target = Target.objects.get_or_create(agent=ensure_agent(spec.agent), name=spec.name)[0]
        if spec.headers is not None or spec.url != target.url:
            target.headers = spec.headers or {}
        target.url, target.model = spec.url, spec.model
        target.save()
        return target

"""Select the explainer that the settings configure."""

from django.conf import settings

from conversations.exceptions import InvalidInputError
from conversations.llm import client
from rationale.explainers.base import Explainer
from rationale.explainers.llm import ClaudeExplainer
from rationale.explainers.rules import KeylessExplainer


def create_explainer(model: str | None = None) -> Explainer:
    """Return the explainer for `model`.

    By default, use Claude if an API key is set and the keyless explainer if not.
    """
    if model in (KeylessExplainer.name, "keyless") or not (model or client.is_configured()):
        return KeylessExplainer()
    if not client.is_configured():
        raise InvalidInputError(f"the model {model} needs COMPASS_ANTHROPIC_API_KEY to be set")
    return ClaudeExplainer(model or settings.COMPASS_MODEL)

from django.db import models


class PromptPart(models.TextChoices):
    """The parts of a model request that repeat on every turn."""

    SYSTEM = "system", "System prompt"
    TOOLS = "tools", "Tool descriptions"
    HISTORY = "history", "History"
    CALLS = "calls", "Prompts and tools of other model calls"


class Section(models.Model):
    """A chunk of a prompt, stored once per agent. `content` may be compressed, and may split a UTF-8 character."""

    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    digest = models.CharField(max_length=32)
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "agent"], name="section_once_per_agent")]


class Prompt(models.Model):
    """One version of a system prompt, tool list or history, stored as an ordered list of `Section` IDs."""

    agent = models.ForeignKey("conversations.Agent", models.DO_NOTHING, related_name="+", db_index=False)
    part = models.CharField(max_length=10, choices=PromptPart)
    digest = models.CharField(max_length=32)
    first_seen_at = models.DateTimeField()
    section_ids = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "agent"], name="prompt_once_per_agent")]
        indexes = [models.Index(fields=["agent", "part", "id"], name="prompt_versions")]

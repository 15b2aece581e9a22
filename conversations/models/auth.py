from django.conf import settings
from django.db import models


class Scope(models.TextChoices):
    INGEST = "ingest", "Send turns and traces"
    READ = "read", "Read"
    REVIEW = "review", "Review"
    CHAT = "chat", "Chat with the assistant"
    ADMIN = "admin", "Everything"


class UserRole(models.TextChoices):
    VIEWER = "viewer", "Viewer"
    REVIEWER = "reviewer", "Reviewer"
    ADMIN = "admin", "Admin"


class ApiKey(models.Model):
    """An API key. Only the secret's hash is stored; the secret is displayed once."""

    name = models.CharField(max_length=100)
    prefix = models.CharField("starts with", max_length=12, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    previous_digest = models.CharField(max_length=64, blank=True, editable=False, db_index=True)
    previous_until = models.DateTimeField(null=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)
    scopes = models.JSONField()
    agent = models.ForeignKey(
        "conversations.Agent",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="keys",
        help_text="Leave empty for a key that reaches every agent.",
    )
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    """A user's role and agents. A superuser needs no membership."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="membership")
    role = models.CharField(max_length=10, choices=UserRole, default=UserRole.VIEWER)
    # An empty set grants access to every agent.
    agents = models.ManyToManyField("conversations.Agent", through="MembershipAgent", related_name="+")


class MembershipAgent(models.Model):
    membership = models.ForeignKey(Membership, models.CASCADE, db_index=False)
    # PROTECT, because deleting a user's last agent would grant them access to every agent.
    agent = models.ForeignKey("conversations.Agent", models.PROTECT, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["membership", "agent"], name="agent_once_per_membership")]


class SignInTry(models.Model):
    """A recent login attempt that has not succeeded. `name` is a hash of the username."""

    name = models.CharField(max_length=64)
    address = models.CharField(max_length=64)
    at = models.DateTimeField(auto_now_add=True)


class AuditAction(models.TextChoices):
    PUBLISHED = "published", "Published"
    WAIVED = "waived", "Waived"
    ERASED = "erased", "Erased"
    EXPIRED = "expired", "Removed by retention"
    EXPORTED = "exported", "Exported"
    RESTORED = "restored", "Restored"
    CREATED = "created", "Created"
    CHANGED = "changed", "Changed"
    ROTATED = "rotated", "Rotated"
    DELETED = "deleted", "Deleted"


class AuditEvent(models.Model):
    """An immutable audit record. `actor` is a name, not a foreign key, so that it outlives the user or API key."""

    at = models.DateTimeField("when", auto_now_add=True)
    actor = models.CharField("who", max_length=150)
    action = models.CharField(max_length=10, choices=AuditAction)
    subject = models.CharField("what", max_length=200)
    agent = models.ForeignKey("conversations.Agent", models.SET_NULL, null=True, related_name="+")
    detail = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.get_action_display()} {self.subject}"

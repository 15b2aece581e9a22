from conversations.admin import access, agents, alerts, users  # noqa: F401

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class ConversationsConfig(AppConfig):
    name = "conversations"

    def ready(self) -> None:
        from conversations.db.indexes import write_index_statistics

        # The statistics derive from the current models, so they are rewritten after every `migrate`.
        post_migrate.connect(write_index_statistics, sender=self)

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class EvaluationConfig(AppConfig):
    name = "evaluation"

    def ready(self) -> None:
        from conversations.ingestion.file_import import register_format
        from evaluation import receivers  # noqa: F401
        from evaluation.casefiles import importer
        from evaluation.criteria.services import install_default_criteria

        register_format(importer.FORMAT)
        post_migrate.connect(install_default_criteria, sender=self)

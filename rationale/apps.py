from django.apps import AppConfig


class RationaleConfig(AppConfig):
    name = "rationale"

    def ready(self) -> None:
        from rationale import receivers  # noqa: F401

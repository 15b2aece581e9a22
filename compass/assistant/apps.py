from django.apps import AppConfig


class AssistantConfig(AppConfig):
    name = "compass.assistant"
    label = "assistant"

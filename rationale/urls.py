from django.urls import path
from rest_framework.routers import SimpleRouter

from rationale.api.coverage import CoverageView
from rationale.api.messages import MessageViewSet
from rationale.api.prompts import PromptViewSet
from rationale.views import coverage, evidence, prompts, replies

router = SimpleRouter()
router.register("api/v1/messages", MessageViewSet, "api-message")
router.register("api/v1/prompts", PromptViewSet, "api-prompt")

urlpatterns = [
    *router.urls,
    path("api/v1/coverage/", CoverageView.as_view(), name="api-coverage"),
    path("admin/conversations/<int:pk>/evidence/", evidence.show_evidence, name="evidence"),
    path("admin/coverage/", coverage.show_coverage, name="coverage"),
    path("admin/messages/<int:pk>/", replies.show_message_fragment, name="message"),
    path("admin/messages/<int:pk>/explain/", replies.explain_message, name="explain"),
    path("admin/prompts/", prompts.list_prompts, name="prompts"),
    path("admin/prompts/<int:pk>/", prompts.show_prompt, name="prompt"),
    path("admin/replies/", replies.list_replies, name="replies"),
]

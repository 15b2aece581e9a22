from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from conversations.api.otlp import OtlpLogsView, OtlpTracesView
from conversations.api.traces import TraceViewSet
from conversations.api.turns import TurnsView
from conversations.views.connect import connect_agent, show_connection_status

router = SimpleRouter()
router.register("api/v1/traces", TraceViewSet, "api-trace")

urlpatterns = [
    *router.urls,
    # Exporters do not follow redirects.
    re_path(r"^v1/traces/?$", OtlpTracesView.as_view(), name="otlp-traces"),
    re_path(r"^v1/logs/?$", OtlpLogsView.as_view(), name="otlp-logs"),
    path("api/v1/turns/", TurnsView.as_view(), name="api-turns"),
    path("admin/connect/", connect_agent, name="connect"),
    path("admin/connect/status/", show_connection_status, name="connect-status"),
]

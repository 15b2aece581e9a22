from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularAPIView

from compass.middleware import handle_not_found
from compass.operations.health import check_health
from compass.operations.metrics import MetricsView
from compass.views import dashboard, parked_work

admin.autodiscover()

handler403 = "compass.middleware.handle_forbidden"
handler404 = "compass.middleware.handle_not_found"
handler500 = "compass.middleware.handle_server_error"

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("healthz", check_health, name="healthz"),
    path("metrics", MetricsView.as_view(), name="metrics"),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/v1/today/", dashboard.TodayView.as_view(), name="api-today"),
    path("api/v1/parked-work/retry/", parked_work.RetryParkedWorkView.as_view(), name="api-retry-parked-work"),
    path("admin/parked-work/retry/", parked_work.retry_parked_work, name="retry-parked-work"),
    path("", include("conversations.urls")),
    path("", include("rationale.urls")),
    path("", include("evaluation.urls")),
    path("", include("compass.assistant.urls")),
    path("admin/", dashboard.show_dashboard),
    # Disable Django's "view on site" redirect, which would reveal other agents' row IDs to any signed-in user.
    path("admin/r/<path:exception>", handle_not_found),
    # Must be last: the admin's catch-all view matches every remaining path under /admin/.
    path("admin/", admin.site.urls),
]

from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("evaluation.api.urls")),
    path("", include("evaluation.views.urls")),
]

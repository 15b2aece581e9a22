from django.urls import path

from compass.assistant import api, views

urlpatterns = [
    path("api/v1/chat/", api.ChatView.as_view(), name="api-chat"),
    path("api/v1/chat/<slug:conversation>/", api.ChatHistoryView.as_view(), name="api-chat-history"),
    path("admin/ask/", views.show_ask_page, name="ask"),
    path("admin/ask/<slug:conversation>/", views.show_ask_page, name="ask"),
    path("admin/ask/<slug:conversation>/<slug:reply>.csv", views.download_csv, name="ask-csv"),
]

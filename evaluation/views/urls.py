from django.urls import path

from evaluation.views import criterion_preview, overview, runs, scorecards

urlpatterns = [
    path("api/v1/scorecards/<int:pk>/export/", scorecards.ExportView.as_view(), name="api-scorecard-export"),
    path("admin/evaluation-review/", overview.evaluation_review, name="evaluation-review"),
    path("admin/evaluation-review/batches/<int:pk>/", overview.new_run, name="new-run"),
    path("admin/evaluation-review/batches/<int:pk>/start/", overview.start, name="start-run"),
    path("admin/evaluation-review/compare/", runs.compare, name="compare-runs"),
    path("admin/evaluation-review/runs/<int:pk>/", runs.run, name="run"),
    path("admin/evaluation-review/runs/<int:pk>/control/", runs.control, name="control-run"),
    path("admin/evaluation-review/runs/<int:pk>/publish/", runs.publish, name="publish-run"),
    path("admin/scorecards/", scorecards.scorecard_list, name="scorecards"),
    path("admin/scorecards/<int:pk>/", scorecards.scorecard, name="scorecard"),
    path("admin/scorecards/<int:pk>/export/", scorecards.export, name="scorecard-export"),
    path("admin/scorecards/<int:pk>/verify/", scorecards.verify, name="scorecard-verify"),
    path("admin/try-criterion/<int:pk>/", criterion_preview.trial, name="try-criterion"),
    path("admin/try-criterion/<int:pk>/switch-on/", criterion_preview.switch_on, name="switch-criterion-on"),
]

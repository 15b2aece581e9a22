from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from evaluation.api.agreement import AgreementView, HumanVerdictView
from evaluation.api.batches import BatchViewSet, CaseViewSet, ScenarioViewSet
from evaluation.api.conversations import ConversationViewSet
from evaluation.api.criteria import CriterionViewSet
from evaluation.api.erasure import ErasuresView
from evaluation.api.feedback import FeedbackViewSet
from evaluation.api.guard import GuardView
from evaluation.api.punchlist import PunchlistViewSet
from evaluation.api.queue import QueueViewSet
from evaluation.api.reviews import ReviewViewSet
from evaluation.api.runs import AttemptViewSet, RunViewSet, TargetViewSet
from evaluation.api.scorecards import ScorecardViewSet
from evaluation.api.verdicts import JudgeView, SnapshotViewSet, VerdictViewSet

router = SimpleRouter()
router.register("attempts", AttemptViewSet, "api-attempt")
router.register("batches", BatchViewSet, "api-batch")
router.register("cases", CaseViewSet, "api-case")
router.register("conversations", ConversationViewSet, "api-conversation")
router.register("criteria", CriterionViewSet, "api-criterion")
router.register("feedback", FeedbackViewSet, "api-feedback")
router.register("punchlist", PunchlistViewSet, "api-punchlist")
router.register("queue", QueueViewSet, "api-queue")
router.register("reviews", ReviewViewSet, "api-review")
router.register("runs", RunViewSet, "api-run")
router.register("scenarios", ScenarioViewSet, "api-scenario")
router.register("scorecards", ScorecardViewSet, "api-scorecard")
router.register("snapshots", SnapshotViewSet, "api-snapshot")
router.register("targets", TargetViewSet, "api-target")
router.register("verdicts", VerdictViewSet, "api-verdict")

urlpatterns = [
    path("agreement/", AgreementView.as_view(), name="api-agreement"),
    re_path(r"^conversations/(?P<pk>[0-9]{1,18})/judge/$", JudgeView.as_view(), name="api-judge"),
    path("erasures/", ErasuresView.as_view(), name="api-erasures"),
    path("guard/", GuardView.as_view(), name="api-guard"),
    path("verdicts/<int:pk>/human/", HumanVerdictView.as_view(), name="api-human-verdict"),
    *router.urls,
]

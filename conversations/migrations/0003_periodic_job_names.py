from django.db import migrations

JOB_NAMES_BY_PATH = {
    "conversations.record.spans.settle_waiting_spans": "complete_waiting_spans",
    "evaluation.tasks.wake_waiting_runs": "enqueue_waiting_runs",
    "compass.monitoring.conditions.watch_spending": "check_spending",
    "compass.monitoring.conditions.watch_quality": "check_quality",
    "compass.monitoring.conditions.watch_coverage": "check_coverage",
    "conversations.privacy.scrubbing.finish_erasures": "finish_erasures",
    "evaluation.erasure.retention.apply_retention": "apply_retention",
}


def replace_paths_with_names(apps, schema_editor):
    job_runs = apps.get_model("conversations", "JobRun").objects
    for path, name in JOB_NAMES_BY_PATH.items():
        job_runs.filter(name=path).update(name=name)


def replace_names_with_paths(apps, schema_editor):
    job_runs = apps.get_model("conversations", "JobRun").objects
    for path, name in JOB_NAMES_BY_PATH.items():
        job_runs.filter(name=name).update(name=path)


class Migration(migrations.Migration):
    """Identify periodic jobs by a name that does not depend on the location of their code."""

    dependencies = [("conversations", "0002_search_index")]

    operations = [migrations.RunPython(replace_paths_with_names, replace_names_with_paths)]

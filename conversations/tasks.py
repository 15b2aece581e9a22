from celery import shared_task

from conversations.scheduler.periodic import RUN_JOB_TASK, run_cluster_job


@shared_task(name=RUN_JOB_TASK)
def run_periodic_job(job_name: str) -> None:
    run_cluster_job(job_name)

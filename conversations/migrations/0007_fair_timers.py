import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

COPY_AGENTS_SQL = """
    UPDATE conversations_timer SET agent_id = (
        SELECT agent_id FROM conversations_conversation WHERE id = conversations_timer.conversation_id
    )
"""


def copy_agents(apps, schema_editor):
    schema_editor.execute(COPY_AGENTS_SQL)
    # PostgreSQL refuses to alter a table that has deferred constraint checks pending.
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.connection.check_constraints()


def build_agent_field(**options):
    return models.ForeignKey(
        db_index=False,
        on_delete=django.db.models.deletion.DO_NOTHING,
        related_name="+",
        to="conversations.agent",
        **options,
    )


def build_id_field():
    return models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    dependencies = [("conversations", "0006_search_whole_messages")]

    operations = [
        migrations.AddField("timer", "agent", build_agent_field(null=True)),
        migrations.RunPython(copy_agents, migrations.RunPython.noop),
        migrations.AlterField("timer", "agent", build_agent_field()),
        migrations.AddField("timer", "reason", models.CharField(blank=True, default="", max_length=200)),
        migrations.AddField("timer", "waiting_since", models.DateTimeField(default=None, null=True)),
        migrations.AddField("timer", "wait_count", models.PositiveIntegerField(default=0)),
        migrations.AddField("timer", "is_held", models.BooleanField(default=False)),
        migrations.AddIndex("timer", models.Index(fields=["agent", "consumer", "due_at"], name="timer_due_of_agent")),
        migrations.AddIndex(
            "timer", models.Index(fields=["wait_count", "id"], condition=models.Q(is_held=True), name="timer_held")
        ),
        migrations.CreateModel(
            "LateEvidence",
            fields=[
                ("id", build_id_field()),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="conversations.conversation",
                    ),
                ),
                ("revision", models.PositiveIntegerField()),
                ("since", models.DateTimeField()),
                ("arrived_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("conversation", "revision"), name="late_evidence_once_per_revision")
                ]
            },
        ),
        migrations.CreateModel(
            "ModelOutage",
            fields=[
                ("id", build_id_field()),
                ("reason", models.CharField(max_length=200)),
                ("failure_count", models.PositiveIntegerField(default=0)),
                ("probe_count", models.PositiveIntegerField(default=0)),
                ("probe_at", models.DateTimeField(null=True)),
            ],
        ),
    ]

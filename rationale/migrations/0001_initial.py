import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('conversations', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Claim',
            fields=[
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=32)),
                ('lease_until', models.DateTimeField(editable=False, null=True)),
                ('message', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='claim', serialize=False, to='conversations.message')),
                ('tries', models.PositiveSmallIntegerField(default=0)),
                ('not_before', models.DateTimeField(null=True)),
                ('failure', models.CharField(blank=True, max_length=200)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Grounding',
            fields=[
                ('message', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='grounding', serialize=False, to='conversations.message')),
                ('kind', models.CharField(blank=True, choices=[('unsupported', 'Unsupported'), ('evidence_missing', 'Evidence missing'), ('nothing_to_check', 'Nothing to check')], help_text='Empty for an explanation.', max_length=20)),
                ('driver', models.CharField(blank=True, choices=[('prompt', 'Prompt'), ('data', 'Data'), ('model', 'Model')], max_length=10)),
                ('input_tokens', models.PositiveIntegerField(default=0)),
                ('output_tokens', models.PositiveIntegerField(default=0)),
                ('cost', models.FloatField(default=0)),
                ('packed_detail', models.BinaryField(help_text='Citations, receipt and selection counts as compressed JSON.')),
            ],
            options={
                'indexes': [models.Index(fields=['kind', 'message'], name='grounding_of_kind'), models.Index(fields=['driver', 'message'], name='grounding_of_driver'), models.Index(condition=models.Q(('kind__gt', '')), fields=['message'], name='grounding_of_a_refusal')],
                'constraints': [models.CheckConstraint(condition=models.Q(('driver__in', ['', 'prompt', 'data', 'model']), ('kind__in', ['', 'unsupported', 'evidence_missing', 'nothing_to_check'])), name='grounding_kind_and_driver_are_known')],
            },
        ),
        migrations.CreateModel(
            name='ValueIndex',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('reaches', models.DateTimeField(help_text='It covers every turn before this time.')),
                ('gaps', models.JSONField(default=list, help_text='What was not captured in those turns, in words.')),
                ('conversation', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='conversations.conversation')),
            ],
        ),
        migrations.CreateModel(
            name='Mention',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('tool', 'Tool used'), ('section', 'Prompt section cited')], max_length=10)),
                ('name', models.CharField(max_length=200)),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.agent')),
                ('conversation', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='mentions', to='conversations.conversation')),
                ('grounding', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='mentions', to='rationale.grounding')),
            ],
            options={
                'indexes': [models.Index(fields=['kind', 'name', 'grounding'], name='mention_by_reply'), models.Index(fields=['kind', 'name', 'conversation', 'id'], name='mention_by_conversation')],
            },
        ),
        migrations.CreateModel(
            name='Sighting',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.BigIntegerField(help_text='A hash of the value.')),
                ('sense', models.IntegerField(help_text='A hash of who gave it, and of its kind and unit.')),
                ('is_in_trace', models.BooleanField()),
                ('first_id', models.BigIntegerField()),
                ('last_id', models.BigIntegerField()),
                ('index', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='sightings', to='rationale.valueindex')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('index', 'key', 'sense', 'is_in_trace'), name='sighting_once_per_sense')],
            },
        ),
    ]

import conversations.models.agent
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.comparison
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Agent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('slug', models.CharField(help_text='The name that senders use.', max_length=100, unique=True)),
                ('pinned_sections', models.JSONField(blank=True, default=conversations.models.agent.default_pinned_sections, help_text='Titles of the prompt sections that the explainer is always shown.')),
                ('retention_days', models.PositiveIntegerField(blank=True, help_text='Older turns are removed for good, within the hour. Leave empty to keep everything.', null=True, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(36500)])),
                ('redact', models.JSONField(blank=True, default=list)),
                ('erased_at', models.DateTimeField(editable=False, null=True)),
                ('scrubbed_at', models.DateTimeField(editable=False, null=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
            ],
            options={
                'ordering': ['slug'],
            },
        ),
        migrations.CreateModel(
            name='ErasedId',
            fields=[
                ('digest', models.CharField(max_length=32, primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name='JobRun',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=32)),
                ('lease_until', models.DateTimeField(editable=False, null=True)),
                ('name', models.CharField(max_length=200, unique=True)),
                ('due_at', models.DateTimeField()),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='SignInTry',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=64)),
                ('address', models.CharField(max_length=64)),
                ('at', models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name='Alert',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('coverage', 'Replies are going without a Why'), ('failures', 'More conversations are failing'), ('spending_cap', 'The daily spending cap is near or reached'), ('stalled_worker', 'The worker has stalled'), ('test', 'Test alert')], max_length=20)),
                ('message', models.TextField()),
                ('raised_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('resolved_at', models.DateTimeField(null=True)),
                ('agent', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='ApiKey',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100)),
                ('prefix', models.CharField(editable=False, max_length=12, verbose_name='starts with')),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('previous_digest', models.CharField(blank=True, db_index=True, editable=False, max_length=64)),
                ('previous_until', models.DateTimeField(editable=False, null=True)),
                ('last_used_at', models.DateTimeField(editable=False, null=True)),
                ('scopes', models.JSONField()),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('agent', models.ForeignKey(blank=True, help_text='Leave empty for a key that reaches every agent.', null=True, on_delete=django.db.models.deletion.CASCADE, related_name='keys', to='conversations.agent')),
            ],
            options={
                'verbose_name': 'API key',
            },
        ),
        migrations.CreateModel(
            name='AuditEvent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(auto_now_add=True, verbose_name='when')),
                ('actor', models.CharField(max_length=150, verbose_name='who')),
                ('action', models.CharField(choices=[('published', 'Published'), ('waived', 'Waived'), ('erased', 'Erased'), ('expired', 'Removed by retention'), ('exported', 'Exported'), ('restored', 'Restored'), ('created', 'Created'), ('changed', 'Changed'), ('rotated', 'Rotated'), ('deleted', 'Deleted')], max_length=10)),
                ('subject', models.CharField(max_length=200, verbose_name='what')),
                ('detail', models.TextField(blank=True)),
                ('agent', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Conversation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('external_id', models.CharField(max_length=255)),
                ('origin', models.CharField(choices=[('live', 'Live'), ('imported', 'Imported'), ('run', 'Evaluation run')], max_length=10)),
                ('is_test', models.BooleanField(default=False)),
                ('end_user', models.CharField(blank=True, max_length=255)),
                ('started_at', models.DateTimeField()),
                ('last_active_at', models.DateTimeField()),
                ('message_count', models.PositiveIntegerField(default=0)),
                ('preview', models.CharField(blank=True, max_length=160)),
                ('revision', models.PositiveIntegerField(default=0)),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='conversations', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Counter',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=40)),
                ('label', models.CharField(blank=True, max_length=60)),
                ('total', models.BigIntegerField(default=0)),
                ('counted_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('agent', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Delivery',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('channel', models.CharField(choices=[('webhook', 'Webhook'), ('email', 'Email')], max_length=10)),
                ('due_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True)),
                ('tries', models.PositiveSmallIntegerField(default=0)),
                ('failure', models.CharField(blank=True, max_length=200)),
                ('alert', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='deliveries', to='conversations.alert')),
            ],
        ),
        migrations.CreateModel(
            name='Membership',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('role', models.CharField(choices=[('viewer', 'Viewer'), ('reviewer', 'Reviewer'), ('admin', 'Admin')], default='viewer', max_length=10)),
                ('user', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='membership', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='MembershipAgent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to='conversations.agent')),
                ('membership', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to='conversations.membership')),
            ],
        ),
        migrations.AddField(
            model_name='membership',
            name='agents',
            field=models.ManyToManyField(related_name='+', through='conversations.MembershipAgent', to='conversations.agent'),
        ),
        migrations.CreateModel(
            name='Message',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('external_id', models.CharField(max_length=255)),
                ('role', models.CharField(choices=[('user', 'User'), ('assistant', 'Agent')], max_length=10)),
                ('kind', models.CharField(choices=[('reply', 'Reply'), ('manual', 'Typed by staff'), ('template', 'Template'), ('audit', 'Audit note'), ('internal', 'Internal'), ('voice', 'Voice')], max_length=10)),
                ('trace_id', models.CharField(blank=True, max_length=255, null=True)),
                ('is_imported', models.BooleanField(default=False)),
                ('channel', models.CharField(blank=True, max_length=255)),
                ('created_at', models.DateTimeField(help_text="The sender's time, or the time of arrival where it gave none.")),
                ('modified_at', models.DateTimeField(help_text='When Compass stored it. A rationale does not touch this.')),
                ('rationale_at', models.DateTimeField(blank=True, help_text='When it was explained or refused.', null=True)),
                ('rationale_model', models.CharField(blank=True, max_length=100)),
                ('rationale', models.CharField(blank=True, max_length=280)),
                ('rationale_refusal_reason', models.CharField(blank=True, max_length=200)),
                ('trigger', models.TextField(blank=True)),
                ('content', models.TextField(blank=True)),
                ('artifacts', models.JSONField(blank=True, null=True)),
                ('spaced_content', models.TextField(editable=False, help_text='What search reads in place of `content`, if its script has no spaces.', null=True)),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.agent')),
                ('conversation', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='messages', to='conversations.conversation')),
            ],
        ),
        migrations.CreateModel(
            name='Prompt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('part', models.CharField(choices=[('system', 'System prompt'), ('tools', 'Tool descriptions'), ('history', 'History')], max_length=10)),
                ('digest', models.CharField(max_length=32)),
                ('first_seen_at', models.DateTimeField()),
                ('section_ids', models.JSONField()),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Section',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=32)),
                ('content', models.BinaryField()),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Spend',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('day', models.DateField()),
                ('purpose', models.CharField(max_length=30)),
                ('model', models.CharField(max_length=100)),
                ('calls', models.PositiveIntegerField(default=0)),
                ('failures', models.PositiveIntegerField(default=0)),
                ('input_tokens', models.PositiveBigIntegerField(default=0)),
                ('output_tokens', models.PositiveBigIntegerField(default=0)),
                ('cost', models.FloatField(default=0)),
                ('last_failure', models.CharField(blank=True, max_length=200)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('day', 'purpose', 'model'), name='spend_once_per_day')],
            },
        ),
        migrations.CreateModel(
            name='Timer',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=32)),
                ('lease_until', models.DateTimeField(editable=False, null=True)),
                ('consumer', models.CharField(max_length=30)),
                ('due_at', models.DateTimeField(null=True)),
                ('latest_at', models.DateTimeField(null=True)),
                ('generation', models.PositiveIntegerField(default=0)),
                ('tries', models.PositiveSmallIntegerField(default=0)),
                ('conversation', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='timers', to='conversations.conversation')),
            ],
        ),
        migrations.CreateModel(
            name='Trace',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('trace_id', models.CharField(max_length=255)),
                ('started_at', models.DateTimeField()),
                ('has_decision', models.BooleanField()),
                ('source', models.CharField(choices=[('sent', 'Sent whole'), ('steps', 'Steps made from spans'), ('spans', 'Steps and messages made from spans')], default='sent', max_length=5)),
                ('span_count', models.PositiveIntegerField(default=0)),
                ('packed_body', models.BinaryField(help_text='Steps, gaps and any spans as JSON, compressed with Zstandard.')),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.agent')),
                ('conversation', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='traces', to='conversations.conversation')),
                ('history', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.prompt')),
                ('prompt', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.prompt')),
                ('tools', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.prompt')),
            ],
        ),
        migrations.CreateModel(
            name='WaitingSpans',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('trace_id', models.CharField(max_length=32)),
                ('origin', models.CharField(choices=[('live', 'Live'), ('imported', 'Imported'), ('run', 'Evaluation run')], max_length=10)),
                ('arrived_at', models.DateTimeField()),
                ('is_complete', models.BooleanField(help_text='The root has come, or the trace has gone quiet without it.')),
                ('packed_spans', models.BinaryField()),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.AddConstraint(
            model_name='alert',
            constraint=models.UniqueConstraint(models.F('kind'), django.db.models.functions.comparison.Coalesce('agent', 0), condition=models.Q(('resolved_at', None)), name='alert_open_once'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(fields=['last_active_at', 'id'], name='conversation_newest'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(fields=['agent', 'last_active_at', 'id'], name='conversation_newest_of_agent'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(condition=models.Q(('end_user', ''), _negated=True), fields=['end_user'], name='conversation_of_end_user'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(condition=models.Q(('origin', 'imported'), ('origin', 'run'), _connector='OR'), fields=['origin', 'last_active_at', 'id'], name='conversation_newest_of_origin'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(condition=models.Q(('is_test', True)), fields=['last_active_at', 'id'], name='conversation_newest_test'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(condition=models.Q(('is_test', True)), fields=['started_at'], name='conversation_started_test'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(condition=models.Q(('is_test', True)), fields=['agent', 'last_active_at', 'id'], name='conversation_test_of_agent'),
        ),
        migrations.AddConstraint(
            model_name='conversation',
            constraint=models.UniqueConstraint(fields=('external_id', 'agent'), name='conversation_once_per_agent'),
        ),
        migrations.AddConstraint(
            model_name='conversation',
            constraint=models.CheckConstraint(condition=models.Q(('origin__in', ['live', 'imported', 'run'])), name='conversation_origin_is_known'),
        ),
        migrations.AddConstraint(
            model_name='counter',
            constraint=models.UniqueConstraint(models.F('name'), django.db.models.functions.comparison.Coalesce('agent', 0), models.F('label'), name='counter_once'),
        ),
        migrations.AddConstraint(
            model_name='membershipagent',
            constraint=models.UniqueConstraint(fields=('membership', 'agent'), name='agent_once_per_membership'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['conversation', 'created_at', 'id'], name='message_in_order'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(condition=models.Q(('trace_id__isnull', False)), fields=['trace_id'], name='message_of_trace'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['created_at', 'id'], name='message_newest'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['agent', 'id'], name='message_of_agent'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(condition=models.Q(('rationale_at', None), ('trace_id__isnull', False)), fields=['id'], name='message_unvisited'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(condition=models.Q(('rationale_at', None), ('trace_id__isnull', False)), fields=['agent', 'id'], name='message_unvisited_of_agent'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(condition=models.Q(('rationale_at', None), ('trace_id__isnull', False)), fields=['conversation'], name='message_waiting'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(condition=models.Q(('rationale_at__isnull', False)), fields=['rationale_model', 'id'], name='message_visited'),
        ),
        migrations.AddConstraint(
            model_name='message',
            constraint=models.UniqueConstraint(fields=('conversation', 'external_id'), name='message_once_per_conversation'),
        ),
        migrations.AddConstraint(
            model_name='message',
            constraint=models.CheckConstraint(condition=models.Q(('kind__in', ['reply', 'manual', 'template', 'audit', 'internal', 'voice']), ('role__in', ['user', 'assistant'])), name='message_role_and_kind_are_known'),
        ),
        migrations.AddConstraint(
            model_name='message',
            constraint=models.CheckConstraint(condition=models.Q(('trace_id', None), models.Q(('role', 'assistant'), models.Q(('kind', 'manual'), _negated=True)), _connector='OR'), name='message_by_a_person_has_no_trace'),
        ),
        migrations.AddConstraint(
            model_name='message',
            constraint=models.CheckConstraint(condition=models.Q(('rationale', ''), models.Q(('rationale_at__isnull', False), ('rationale_refusal_reason', '')), _connector='OR'), name='message_is_explained_or_refused'),
        ),
        migrations.AddIndex(
            model_name='prompt',
            index=models.Index(fields=['agent', 'part', 'id'], name='prompt_versions'),
        ),
        migrations.AddConstraint(
            model_name='prompt',
            constraint=models.UniqueConstraint(fields=('digest', 'agent'), name='prompt_once_per_agent'),
        ),
        migrations.AddConstraint(
            model_name='section',
            constraint=models.UniqueConstraint(fields=('digest', 'agent'), name='section_once_per_agent'),
        ),
        migrations.AddIndex(
            model_name='timer',
            index=models.Index(fields=['due_at'], name='timer_due'),
        ),
        migrations.AddConstraint(
            model_name='timer',
            constraint=models.UniqueConstraint(fields=('conversation', 'consumer'), name='timer_once_per_consumer'),
        ),
        migrations.AddIndex(
            model_name='trace',
            index=models.Index(fields=['conversation', 'started_at'], name='trace_in_order'),
        ),
        migrations.AddIndex(
            model_name='trace',
            index=models.Index(fields=['agent', 'id'], name='trace_of_agent'),
        ),
        migrations.AddConstraint(
            model_name='trace',
            constraint=models.UniqueConstraint(fields=('trace_id', 'agent'), name='trace_once_per_agent'),
        ),
        migrations.AddIndex(
            model_name='waitingspans',
            index=models.Index(fields=['trace_id'], name='waiting_of_trace'),
        ),
        migrations.AddIndex(
            model_name='waitingspans',
            index=models.Index(fields=['is_complete', 'arrived_at'], name='waiting_oldest'),
        ),
    ]

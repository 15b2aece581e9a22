import django.db.models.deletion
import django.db.models.functions.comparison
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('conversations', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Batch',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('slug', models.CharField(max_length=100)),
                ('version', models.PositiveIntegerField(default=1, editable=False)),
                ('current', models.BooleanField(default=True, editable=False)),
                ('digest', models.CharField(editable=False, max_length=64)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('title', models.CharField(blank=True, max_length=200)),
                ('purpose', models.TextField(blank=True)),
                ('kind', models.CharField(choices=[('scorecard', 'Scorecard (official)'), ('dimension', 'Dimension'), ('bug_regression', 'Bug regression'), ('feedback_replay', 'Feedback replay')], default='dimension', max_length=20)),
                ('agent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='conversations.agent')),
            ],
            options={
                'verbose_name_plural': 'batches',
            },
        ),
        migrations.CreateModel(
            name='Case',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('slug', models.CharField(max_length=100)),
                ('version', models.PositiveIntegerField(default=1, editable=False)),
                ('current', models.BooleanField(default=True, editable=False)),
                ('digest', models.CharField(editable=False, max_length=64)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('batch_slug', models.CharField(blank=True, editable=False, max_length=100, verbose_name='first batch')),
                ('dimension', models.CharField(blank=True, max_length=60)),
                ('turns', models.JSONField(default=list)),
                ('expected', models.TextField(blank=True, verbose_name='expected behaviour')),
                ('checks', models.JSONField(blank=True, default=list)),
                ('judge', models.BooleanField(default=True, help_text='Have a model judge read it too, when a key is set.')),
                ('erased', models.BooleanField(default=False, editable=False)),
                ('agent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='conversations.agent')),
                ('source', models.ForeignKey(blank=True, editable=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='replays', to='conversations.conversation')),
            ],
        ),
        migrations.CreateModel(
            name='BatchCase',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('batch', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='memberships', to='evaluation.batch')),
                ('case', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='memberships', to='evaluation.case')),
            ],
        ),
        migrations.AddField(
            model_name='batch',
            name='cases',
            field=models.ManyToManyField(related_name='batches', through='evaluation.BatchCase', to='evaluation.case'),
        ),
        migrations.CreateModel(
            name='Criterion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('slug', models.CharField(max_length=100)),
                ('version', models.PositiveIntegerField(default=1, editable=False)),
                ('current', models.BooleanField(default=True, editable=False)),
                ('digest', models.CharField(editable=False, max_length=64)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('batch_slug', models.CharField(blank=True, editable=False, help_text='Set if a batch brought it.', max_length=100)),
                ('name', models.CharField(max_length=200)),
                ('layer', models.CharField(choices=[('L1', 'Guard'), ('L2', 'Turn'), ('L3', 'Session'), ('L4', 'Case fit')], default='L2', max_length=2)),
                ('evaluator', models.CharField(choices=[('deterministic', 'Code check'), ('span', 'Trace check'), ('judge', 'Model judge'), ('scenario_fit', 'Case fit'), ('human', 'Reviewer')], editable=False, max_length=15)),
                ('dimension', models.CharField(blank=True, max_length=60)),
                ('stage', models.CharField(blank=True, max_length=60)),
                ('checks', models.JSONField(blank=True, default=list)),
                ('instruction', models.TextField(blank=True, help_text='For a model judge, in place of checks: what must be true.')),
                ('applies_to', models.JSONField(blank=True, default=dict)),
                ('required', models.BooleanField(default=False, help_text='An attempt that fails it fails, and one on which it cannot be judged is unjudged.')),
                ('advisory', models.BooleanField(default=False, help_text='A failure asks for review, and names no failure family.')),
                ('active', models.BooleanField(default=True, verbose_name='switched on')),
                ('sample_rate', models.FloatField(default=1, help_text='The share of live conversations that it is applied to.')),
                ('agent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='conversations.agent')),
            ],
            options={
                'verbose_name_plural': 'criteria',
            },
        ),
        migrations.AddField(
            model_name='batch',
            name='criteria',
            field=models.ManyToManyField(blank=True, related_name='+', to='evaluation.criterion'),
        ),
        migrations.CreateModel(
            name='Feedback',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('rating', models.CharField(choices=[('up', 'Thumbs up'), ('down', 'Thumbs down')], max_length=4)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('comment', models.TextField(blank=True)),
                ('conversation', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='feedback', to='conversations.conversation')),
                ('message', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='feedback', to='conversations.message')),
            ],
        ),
        migrations.CreateModel(
            name='PunchlistItem',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('title', models.CharField(max_length=200)),
                ('classification', models.CharField(choices=[('correct_verdict', 'Correct verdict'), ('product_bug', 'Product bug'), ('data_gap', 'Data gap'), ('scenario_revision', 'Scenario revision'), ('criterion_revision', 'Criterion revision'), ('evaluator_issue', 'Evaluator issue'), ('expected_limitation', 'Expected limitation')], max_length=20)),
                ('owner', models.CharField(blank=True, max_length=150)),
                ('status', models.CharField(choices=[('open', 'Open'), ('in_progress', 'In progress'), ('done', 'Done'), ('dropped', "Won't fix")], db_index=True, default='open', max_length=12)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Review',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('classification', models.CharField(choices=[('correct_verdict', 'Correct verdict'), ('product_bug', 'Product bug'), ('data_gap', 'Data gap'), ('scenario_revision', 'Scenario revision'), ('criterion_revision', 'Criterion revision'), ('evaluator_issue', 'Evaluator issue'), ('expected_limitation', 'Expected limitation')], max_length=20)),
                ('family', models.CharField(blank=True, help_text='The failure family that the reviewer saw.', max_length=120)),
                ('current', models.BooleanField(default=True)),
                ('reviewer', models.CharField(max_length=150)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('note', models.TextField(blank=True)),
                ('conversation', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='reviews', to='conversations.conversation')),
                ('item', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='reviews', to='evaluation.punchlistitem')),
            ],
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lease_holder', models.CharField(blank=True, editable=False, max_length=32)),
                ('lease_until', models.DateTimeField(editable=False, null=True)),
                ('target_kind', models.CharField(choices=[('assistant', 'The assistant'), ('http', 'HTTP agent'), ('python', 'Python function'), ('recorded', 'Recorded results')], max_length=10)),
                ('target_label', models.CharField(help_text='What was called, without credentials.', max_length=300)),
                ('build', models.CharField(blank=True, max_length=200)),
                ('purpose', models.CharField(blank=True, max_length=300)),
                ('attempts_per_case', models.PositiveSmallIntegerField()),
                ('concurrency', models.PositiveSmallIntegerField(default=8)),
                ('timeout_seconds', models.FloatField(default=60)),
                ('trace_wait_seconds', models.FloatField(default=30)),
                ('status', models.CharField(choices=[('queued', 'Waiting'), ('running', 'Running'), ('finished', 'Finished'), ('cancelled', 'Cancelled')], default='queued', max_length=10)),
                ('on_worker', models.BooleanField(default=False)),
                ('stopped_because', models.CharField(blank=True, max_length=300)),
                ('times_judged', models.PositiveSmallIntegerField(default=1)),
                ('source_digest', models.CharField(blank=True, help_text='Of an imported file and its build.', max_length=64)),
                ('started_by', models.CharField(blank=True, max_length=150)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('finished_at', models.DateTimeField(null=True)),
                ('figures', models.JSONField(null=True)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='conversations.agent')),
                ('batch', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='evaluation.batch')),
                ('criteria', models.ManyToManyField(related_name='+', to='evaluation.criterion')),
            ],
            options={
                'verbose_name': 'evaluation run',
            },
        ),
        migrations.CreateModel(
            name='Attempt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveSmallIntegerField(help_text="From 1 to the run's K.")),
                ('state', models.CharField(choices=[('pending', 'Waiting'), ('answered', 'Answered'), ('judged', 'Judged')], default='pending', max_length=10)),
                ('outcome', models.CharField(blank=True, choices=[('pass', 'Passed'), ('fail', 'Failed'), ('error', 'Could not be judged')], max_length=5)),
                ('shortfalls', models.JSONField(default=dict)),
                ('failed_dimension', models.CharField(blank=True, max_length=60)),
                ('failed_stage', models.CharField(blank=True, max_length=60)),
                ('checks_only', models.BooleanField(default=False)),
                ('duration_ms', models.PositiveIntegerField(null=True)),
                ('problem', models.CharField(blank=True, help_text='Why the target gave no valid response.', max_length=200)),
                ('awaits_trace', models.BooleanField(default=False)),
                ('needs_trace', models.BooleanField(default=False)),
                ('trace', models.CharField(choices=[('none', 'No trace'), ('partial', 'Trace with gaps'), ('whole', 'Whole trace')], default='none', max_length=10)),
                ('verdicts_due', models.PositiveIntegerField(default=1, help_text='Case fit, and required criteria that applied.')),
                ('verdicts_given', models.PositiveIntegerField(default=0)),
                ('evaluator_errors', models.PositiveIntegerField(default=0)),
                ('conversation', models.OneToOneField(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='attempt', to='conversations.conversation')),
                ('case', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='attempts', to='evaluation.case')),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='attempts', to='evaluation.run')),
            ],
        ),
        migrations.CreateModel(
            name='Scenario',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('slug', models.CharField(max_length=100)),
                ('title', models.CharField(blank=True, max_length=200)),
                ('need', models.TextField(blank=True, help_text='What the user is trying to get done.')),
                ('agent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.AddField(
            model_name='case',
            name='scenario',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='cases', to='evaluation.scenario'),
        ),
        migrations.CreateModel(
            name='Scorecard',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('published_by', models.CharField(max_length=150)),
                ('published_at', models.DateTimeField()),
                ('waiver_reason', models.TextField(blank=True)),
                ('waived', models.JSONField(default=list, help_text='In words, what the waiver let through.')),
                ('other_runs', models.PositiveIntegerField(help_text='Other runs of this batch and build, when it was published.')),
                ('content_hash', models.CharField(max_length=64)),
                ('figures', models.JSONField()),
                ('manifest', models.JSONField()),
                ('run', models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, related_name='scorecard', to='evaluation.run')),
            ],
        ),
        migrations.CreateModel(
            name='Snapshot',
            fields=[
                ('conversation', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='snapshot', serialize=False, to='conversations.conversation')),
                ('signal', models.CharField(choices=[('failure', 'Failure'), ('needs_review', 'Needs review'), ('pass_signal', 'Pass signal'), ('unchecked', 'Nothing checked')], max_length=12)),
                ('family', models.CharField(blank=True, max_length=120)),
                ('dimension', models.CharField(blank=True, max_length=60)),
                ('stage', models.CharField(blank=True, max_length=60)),
                ('judged_at', models.DateTimeField()),
                ('judged_through', models.BigIntegerField(default=0)),
                ('stale_since', models.DateTimeField(null=True)),
                ('reason', models.CharField(blank=True, max_length=300)),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Target',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100)),
                ('url', models.CharField(help_text="One that ends in /chat/completions gets OpenAI's shape.", max_length=2000, verbose_name='URL')),
                ('model', models.CharField(blank=True, help_text='For the OpenAI shape.', max_length=100)),
                ('headers', models.JSONField(default=dict, editable=False)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='targets', to='conversations.agent')),
            ],
        ),
        migrations.AddField(
            model_name='run',
            name='target',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='runs', to='evaluation.target'),
        ),
        migrations.CreateModel(
            name='Verdict',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('layer', models.CharField(choices=[('L1', 'Guard'), ('L2', 'Turn'), ('L3', 'Session'), ('L4', 'Case fit')], max_length=2)),
                ('check_name', models.CharField(blank=True, max_length=60)),
                ('evaluator', models.CharField(choices=[('deterministic', 'Code check'), ('span', 'Trace check'), ('judge', 'Model judge'), ('scenario_fit', 'Case fit'), ('human', 'Reviewer')], max_length=15)),
                ('result', models.CharField(choices=[('pass', 'Passed'), ('fail', 'Failed'), ('error', 'Could not be judged')], max_length=5)),
                ('current', models.BooleanField(default=True)),
                ('dimension', models.CharField(blank=True, max_length=60)),
                ('stage', models.CharField(blank=True, max_length=60)),
                ('model', models.CharField(blank=True, help_text='The model that judged, if one did.', max_length=100)),
                ('reviewer', models.CharField(blank=True, max_length=150)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('reason', models.TextField(blank=True)),
                ('evidence', models.JSONField(help_text="Citations in the shape of a Why's; `quote` may be empty.", null=True)),
                ('findings', models.JSONField(help_text='[{check, result, reason, dimension?, stage?, model?, evidence?}]', null=True)),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.agent')),
                ('case', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='evaluation.case')),
                ('conversation', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='verdicts', to='conversations.conversation')),
                ('criterion', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='evaluation.criterion')),
                ('message', models.ForeignKey(db_constraint=False, db_index=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='conversations.message')),
            ],
        ),
        migrations.AddConstraint(
            model_name='batchcase',
            constraint=models.UniqueConstraint(fields=('batch', 'case'), name='case_once_per_batch'),
        ),
        migrations.AddConstraint(
            model_name='criterion',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), models.F('batch_slug'), models.F('slug'), models.F('version'), name='criterion_version_once'),
        ),
        migrations.AddConstraint(
            model_name='criterion',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), models.F('batch_slug'), models.F('slug'), condition=models.Q(('current', True)), name='criterion_has_one_current_version'),
        ),
        migrations.AddConstraint(
            model_name='batch',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), models.F('slug'), models.F('version'), name='batch_version_once'),
        ),
        migrations.AddConstraint(
            model_name='batch',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), models.F('slug'), condition=models.Q(('current', True)), name='batch_has_one_current_version'),
        ),
        migrations.AddConstraint(
            model_name='feedback',
            constraint=models.CheckConstraint(condition=models.Q(('rating__in', ['up', 'down'])), name='feedback_rating_is_known'),
        ),
        migrations.AddConstraint(
            model_name='punchlistitem',
            constraint=models.CheckConstraint(condition=models.Q(('classification__in', ['correct_verdict', 'product_bug', 'data_gap', 'scenario_revision', 'criterion_revision', 'evaluator_issue', 'expected_limitation']), ('status__in', ['open', 'in_progress', 'done', 'dropped'])), name='item_status_and_classification_are_known'),
        ),
        migrations.AddConstraint(
            model_name='review',
            constraint=models.CheckConstraint(condition=models.Q(('classification__in', ['correct_verdict', 'product_bug', 'data_gap', 'scenario_revision', 'criterion_revision', 'evaluator_issue', 'expected_limitation'])), name='review_classification_is_known'),
        ),
        migrations.AddConstraint(
            model_name='attempt',
            constraint=models.UniqueConstraint(fields=('run', 'case', 'number'), name='attempt_once_per_run'),
        ),
        migrations.AddConstraint(
            model_name='attempt',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('outcome__in', ['pass', 'fail', 'error']), ('state', 'judged')), models.Q(('outcome', ''), ('state__in', ['pending', 'answered'])), _connector='OR'), name='attempt_has_an_outcome_once_judged'),
        ),
        migrations.AddConstraint(
            model_name='scenario',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), models.F('slug'), name='scenario_once_per_agent'),
        ),
        migrations.AddConstraint(
            model_name='case',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), models.F('batch_slug'), models.F('slug'), models.F('version'), name='case_version_once'),
        ),
        migrations.AddConstraint(
            model_name='case',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), models.F('batch_slug'), models.F('slug'), condition=models.Q(('current', True)), name='case_has_one_current_version'),
        ),
        migrations.AddIndex(
            model_name='snapshot',
            index=models.Index(fields=['signal', 'conversation'], name='snapshot_by_signal'),
        ),
        migrations.AddIndex(
            model_name='snapshot',
            index=models.Index(fields=['agent', 'conversation'], name='snapshot_by_agent'),
        ),
        migrations.AddIndex(
            model_name='snapshot',
            index=models.Index(condition=models.Q(('signal', 'failure'), ('signal', 'needs_review'), _connector='OR'), fields=['agent', 'signal', 'conversation'], name='snapshot_flagged_by_agent'),
        ),
        migrations.AddIndex(
            model_name='snapshot',
            index=models.Index(condition=models.Q(('signal', 'failure'), ('signal', 'needs_review'), _connector='OR'), fields=['conversation'], name='snapshot_flagged'),
        ),
        migrations.AddIndex(
            model_name='snapshot',
            index=models.Index(fields=['family', 'conversation'], name='snapshot_by_family'),
        ),
        migrations.AddConstraint(
            model_name='target',
            constraint=models.UniqueConstraint(fields=('agent', 'name'), name='target_once_per_agent'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('source_digest', ''), _negated=True), fields=('agent', 'source_digest'), name='results_imported_once'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(fields=['agent', 'id'], name='verdict_of_agent'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(fields=['conversation', 'message'], name='verdict_of_message'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(condition=models.Q(('result', 'pass'), ('reviewer', ''), _negated=True), fields=['conversation'], name='verdict_telling'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(fields=['criterion', 'id'], name='verdict_of_criterion'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(condition=models.Q(('result', 'fail'), ('result', 'error'), _connector='OR'), fields=['result', 'id'], name='verdict_of_result'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(condition=models.Q(('layer', 'L1'), ('layer', 'L3'), ('layer', 'L4'), _connector='OR'), fields=['layer', 'id'], name='verdict_of_layer'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(condition=models.Q(('evaluator', 'judge'), ('evaluator', 'scenario_fit'), ('evaluator', 'human'), _connector='OR'), fields=['evaluator', 'id'], name='verdict_of_evaluator'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(condition=models.Q(('current', False)), fields=['id'], name='verdict_replaced'),
        ),
        migrations.AddIndex(
            model_name='verdict',
            index=models.Index(condition=models.Q(('current', False)), fields=['agent', 'id'], name='verdict_replaced_of_agent'),
        ),
        migrations.AddConstraint(
            model_name='verdict',
            constraint=models.UniqueConstraint(models.F('conversation'), django.db.models.functions.comparison.Coalesce('message', 0), django.db.models.functions.comparison.Coalesce('criterion', 0), models.F('layer'), models.F('check_name'), condition=models.Q(('current', True), models.Q(('evaluator', 'human'), _negated=True)), name='verdict_once_per_subject'),
        ),
        migrations.AddConstraint(
            model_name='verdict',
            constraint=models.CheckConstraint(condition=models.Q(('layer__in', ['L1', 'L2', 'L3', 'L4']), ('result__in', ['pass', 'fail', 'error'])), name='verdict_result_and_layer_are_known'),
        ),
    ]

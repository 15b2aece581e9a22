import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Source',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('dataset', models.CharField(help_text='The name of its mapping.', max_length=100)),
                ('title', models.CharField(max_length=200)),
                ('publisher', models.CharField(max_length=200)),
                ('file_name', models.CharField(max_length=255)),
                ('fingerprint', models.CharField(help_text='Of the file, its mapping and its year.', max_length=64, unique=True)),
                ('approved', models.BooleanField(default=True, help_text='Only approved sources answer questions.')),
                ('invented', models.BooleanField(default=False)),
                ('imported_at', models.DateTimeField()),
                ('district_count', models.PositiveIntegerField(verbose_name='districts')),
                ('states', models.JSONField()),
                ('years', models.JSONField()),
                ('mapping', models.TextField(help_text='As JSON text, which keeps the order of its metrics on every database.')),
                ('listing', models.JSONField(help_text='Row number, id, name, state and type of each district.')),
            ],
            options={
                'ordering': ['dataset', '-imported_at'],
            },
        ),
        migrations.CreateModel(
            name='Observations',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('metric', models.CharField(max_length=100)),
                ('year', models.CharField(max_length=7)),
                ('heading', models.TextField()),
                ('cells', models.JSONField()),
                ('source', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='observations', to='assistant.source')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('source', 'metric', 'year'), name='observations_once_per_year')],
            },
        ),
    ]

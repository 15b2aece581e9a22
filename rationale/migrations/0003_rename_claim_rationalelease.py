import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("rationale", "0002_delete_value_index")]

    operations = [
        migrations.RenameModel(old_name="Claim", new_name="RationaleLease"),
        migrations.AlterField(
            model_name="rationalelease",
            name="message",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="rationale_lease",
                serialize=False,
                to="conversations.message",
            ),
        ),
    ]

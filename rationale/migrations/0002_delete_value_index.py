from django.db import migrations


class Migration(migrations.Migration):
    """Delete the index of long conversations' values. It held only data derived from messages and traces."""

    dependencies = [("rationale", "0001_initial")]

    operations = [migrations.DeleteModel(name="Sighting"), migrations.DeleteModel(name="ValueIndex")]

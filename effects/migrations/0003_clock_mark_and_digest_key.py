from django.apps.registry import Apps
from django.db import migrations, models


def mark_the_last_tick(apps: Apps, schema_editor: object) -> None:
    apps.get_model("effects", "Clock").objects.update(marked_at=models.F("listening_at"))


class Migration(migrations.Migration):
    dependencies = [
        ("effects", "0002_run_keys_and_evidence"),
    ]

    operations = [
        migrations.AddField(
            model_name="clock",
            name="marked_at",
            field=models.FloatField(db_default=0, help_text="A time that the ledger has reached."),
        ),
        migrations.AddField(
            model_name="clock",
            name="ahead",
            field=models.FloatField(db_default=0, help_text="How far that was ahead of the database's clock."),
        ),
        migrations.CreateModel(
            name="DigestKey",
            fields=[
                ("id", models.SmallIntegerField(default=1, primary_key=True, serialize=False)),
                (
                    "copies",
                    models.JSONField(
                        default=list, help_text="The key, encrypted under each secret key that has been used."
                    ),
                ),
            ],
            options={"constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_digest_key")]},
        ),
        migrations.RunPython(mark_the_last_tick, migrations.RunPython.noop),
    ]

import effects.models.fields
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.models import Q

CAUSES_BY_URGENCY = (
    "late unreadable unknown relied_on irreversible corrective_failed rejected changed refused not_found overdue "
    "restored failing"
).split()


def mark_spent_keys(apps: Apps, schema_editor: object) -> None:
    """Until now only a run's reason said that a person had stopped it, or that it was restored while open."""
    by_a_person = Q(reason__startswith="reported by ") | Q(reason__startswith="aborted by ")
    stopped = (by_a_person & ~Q(reason="aborted by its client")) | Q(reason="it was open when the backup was made")
    apps.get_model("effects", "Run").objects.filter(stopped, key__isnull=False).update(key_spent=True)


def mark_restored_effects(apps: Apps, schema_editor: object) -> None:
    restored = apps.get_model("effects", "Event").objects.filter(type="run.restored").values("run")
    effects = apps.get_model("effects", "Effect").objects
    if restored.exists():
        effects.filter(run__in=restored, fate__in=["queued", "standing", "stray"]).update(restored=True)


def withhold_second_correctives(apps: Apps, schema_editor: object) -> None:
    """A corrective that was reported with an unknown outcome had been counted as failed, and offered again."""
    effects, cases = apps.get_model("effects", "Effect").objects, apps.get_model("effects", "Escalation").objects
    for case in cases.filter(status="open", cause="corrective_failed"):
        if unknown := effects.filter(run=case.run_id, corrects=case.effect_id, fate="leftover").first():
            effects.filter(id=case.effect_id, corrective_id=None).update(corrective_id=unknown.id)
            case.actions = [action for action in case.actions if action not in ("propose", "approve")]
            case.save(update_fields=["actions"])


def rank_causes(apps: Apps, schema_editor: object) -> None:
    for urgency, cause in enumerate(CAUSES_BY_URGENCY):
        apps.get_model("effects", "Escalation").objects.filter(cause=cause).update(urgency=urgency)


class Migration(migrations.Migration):

    dependencies = [
        ('effects', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='branch',
            name='read_at',
            field=effects.models.fields.Moment(null=True),
        ),
        migrations.AddField(
            model_name='effect',
            name='askers',
            field=models.JSONField(db_default=[]),
        ),
        migrations.AddField(
            model_name='effect',
            name='proposal_signature',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='effect',
            name='relied_on',
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name='effect',
            name='restored',
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name='effect',
            name='signature',
            field=effects.models.fields.Identifier(db_default=''),
        ),
        migrations.AddField(
            model_name='run',
            name='entrant',
            field=effects.models.fields.Identifier(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='key_spent',
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name='run',
            name='passed_over',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='run',
            name='preferred',
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='retried_at',
            field=effects.models.fields.Moment(null=True),
        ),
        migrations.AddField(
            model_name='tool',
            name='signature',
            field=models.TextField(db_default=''),
        ),
        migrations.AddField(
            model_name='worker',
            name='signatures',
            field=models.JSONField(db_default={}, help_text='The version that it declares of each tool, and its signature.'),
        ),
        migrations.AlterField(
            model_name='effect',
            name='dispute',
            field=effects.models.fields.Identifier(choices=[('late', 'late'), ('unreadable', 'unreadable'), ('unknown', 'unknown'), ('relied_on', 'relied on'), ('irreversible', 'irreversible'), ('corrective_failed', 'corrective failed'), ('rejected', 'rejected'), ('changed', 'changed'), ('refused', 'refused'), ('not_found', 'not found'), ('overdue', 'overdue'), ('restored', 'restored'), ('failing', 'failing')], null=True),
        ),
        migrations.AlterField(
            model_name='effect',
            name='halt',
            field=effects.models.fields.Identifier(choices=[('late', 'late'), ('unreadable', 'unreadable'), ('unknown', 'unknown'), ('relied_on', 'relied on'), ('irreversible', 'irreversible'), ('corrective_failed', 'corrective failed'), ('rejected', 'rejected'), ('changed', 'changed'), ('refused', 'refused'), ('not_found', 'not found'), ('overdue', 'overdue'), ('restored', 'restored'), ('failing', 'failing')], null=True),
        ),
        migrations.AlterField(
            model_name='effect',
            name='mode',
            field=effects.models.fields.Identifier(choices=[('eager', 'eager'), ('staged', 'staged'), ('corrective', 'corrective'), ('unrecorded', 'unrecorded')]),
        ),
        migrations.AlterField(
            model_name='escalation',
            name='cause',
            field=effects.models.fields.Identifier(choices=[('late', 'late'), ('unreadable', 'unreadable'), ('unknown', 'unknown'), ('relied_on', 'relied on'), ('irreversible', 'irreversible'), ('corrective_failed', 'corrective failed'), ('rejected', 'rejected'), ('changed', 'changed'), ('refused', 'refused'), ('not_found', 'not found'), ('overdue', 'overdue'), ('restored', 'restored'), ('failing', 'failing')]),
        ),
        migrations.AddIndex(
            model_name='lease',
            index=models.Index(condition=models.Q(('matters_until__isnull', False)), fields=['matters_until'], name='lease_recent'),
        ),
        migrations.RunPython(mark_spent_keys, migrations.RunPython.noop),
        migrations.RunPython(mark_restored_effects, migrations.RunPython.noop),
        migrations.RunPython(withhold_second_correctives, migrations.RunPython.noop),
        migrations.RunPython(rank_causes, migrations.RunPython.noop),
    ]

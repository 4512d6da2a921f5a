"""People move out of Django's user table, which is read and left as it is: it may be an application's too."""

from django.core.management.color import no_style
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps

COPIED = ('username', 'password', 'last_login', 'is_active')


def copy_accounts(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    Person, User = apps.get_model('escalations', 'Person'), apps.get_model('auth', 'User')
    for account in User.objects.filter(id__in=Person.objects.values('id')).values('id', *COPIED):
        Person.objects.filter(id=account.pop('id')).update(**account)
    for statement in schema_editor.connection.ops.sequence_reset_sql(no_style(), [Person]):
        schema_editor.execute(statement)


class Migration(migrations.Migration):

    dependencies = [
        ('escalations', '0002_keep_action'),
    ]

    operations = [
        migrations.AlterModelOptions('person', {'verbose_name_plural': 'people'}),
        migrations.AlterField('person', 'user', models.IntegerField(primary_key=True, db_column='user_id')),
        migrations.RenameField('person', 'user', 'id'),
        migrations.AlterField('person', 'id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
        migrations.AddField('person', 'username', models.CharField(max_length=150, null=True)),
        migrations.AddField('person', 'password', models.CharField(default='!', max_length=128, verbose_name='password'), preserve_default=False),
        migrations.AddField('person', 'last_login', models.DateTimeField(blank=True, null=True, verbose_name='last login')),
        migrations.AddField('person', 'is_active', models.BooleanField(default=True, help_text='False once they are removed.')),
        # Only an empty ledger goes backwards, to take an older backup.
        migrations.RunPython(copy_accounts, migrations.RunPython.noop),
        migrations.AlterField('person', 'username', models.CharField(max_length=150, unique=True)),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('session_key', models.CharField(max_length=40, primary_key=True, serialize=False, verbose_name='session key')),
                ('session_data', models.TextField(verbose_name='session data')),
                ('expire_date', models.DateTimeField(db_index=True, verbose_name='expire date')),
            ],
            options={'verbose_name': 'session', 'verbose_name_plural': 'sessions', 'abstract': False},
        ),
    ]

"""What lives in an object that holds data, as a schema does in its database: its backup, and its protection."""

import pytest

from support.estates import Estate, output, variable
from support.stack import data, full
from tfstages.model import commands

DATABASE = data("database")
SCHEMA = data("schema", input="terraform_data.database.id")
# Notes each backup's object, and whether the schema is still there.
NOTE = 'echo "$TFSTAGES_ADDRESS $(cat {states} | grep -c \'"name": *"schema"\')" >> "$SIGNALS/backups"'
HOLDING = [full("database"), full("schema")]


def backups(fake):
    return sorted((fake.signals / "backups").read_text().replace("terraform_data.", "").splitlines())


@pytest.mark.parametrize("command", [commands.Destroy, commands.Rollback])
def test_a_database_is_backed_up_once_and_before_an_earlier_step_drops_its_schema(fake, command):
    fake.configure(DATABASE, SCHEMA)
    fake.stages({"holds_data": HOLDING, "backup": NOTE.format(states="terraform.tfstate")}, db="database", app="rest")
    fake.apply()
    whole = {"whole_run": True, "allow_data_loss": True} if command is commands.Rollback else {}
    fake.do(command(approval="yes", **whole))
    assert (backups(fake), fake.state()) == (["database 1", "schema 1"], {})


@pytest.mark.parametrize("command", ["apply", "destroy"])
def test_so_it_is_if_the_schema_is_in_another_root(fake, command):
    estate, top = Estate(fake), {"holds_data": HOLDING, "backup": NOTE.format(states="../app/terraform.tfstate")}
    estate.configure("db", DATABASE, output("ids", "{ shop = terraform_data.database.id }"))
    estate.configure("app", variable("ids"), data("schema", for_each="var.ids", input="each.value"))
    estate.stages(top, db={}, app={"inputs": {"ids": "db.ids"}})
    estate.run("apply", code=0)
    if command == "apply":
        estate.configure("db", data("other"), output("ids", "{}"))
    estate.run(command, code=0)
    assert backups(fake) == ["database 1", 'schema["shop"] 1']


def test_protect_refuses_to_replace_the_database_of_a_protected_schema(fake):
    def write(version, **top):
        fake.configure(data("database", triggers_replace=version), SCHEMA, data("app", input=version))
        fake.stages({"holds_data": HOLDING, **top}, all="rest")

    write(1)
    fake.apply()
    first = fake.state()["database"]
    write(2, protect=[full("schema")])
    assert "may take terraform_data.schema with it" in fake.apply(code=3)
    assert fake.state()["database"] == first
    write(2)
    fake.apply()
    second = fake.state()["database"]
    write(2, protect=[full("schema")])
    verdicts = fake.roll_back(whole_run=True, allow_data_loss=True, code=1)
    assert (verdicts["database"], verdicts["app"], fake.state()["database"]) == ("not restored", "restored", second)

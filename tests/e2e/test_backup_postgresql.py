"""The manual's `pg_dump` backup on a real server, judged by restoring its dumps."""

import os
import re
from pathlib import Path

import pytest
import yaml

from support.postgresql import postgresql_lab
from support.tools import prefix

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "data.md"
ROOT = """
resource "postgresql_role" "app" { name = "app" }

output "db_host" { value = "127.0.0.1" }
output "db_user" { value = "tester" }
output "db_password" {
  value     = "not-asked-for"
  sensitive = true
}
"""
DATABASE = 'resource "postgresql_database" "shop" { name = "shop" }\n'
ORDERS = "select * from orders order by id"


@pytest.fixture
def lab(engine_name, tmp_path):
    with postgresql_lab(tmp_path, engine_name) as lab:
        programs = [str(prefix(name) / "bin") for name in ("postgresql", "jq")]
        lab.env["PATH"] = os.pathsep.join([*programs, lab.env["PATH"]])
        snippet = re.search(r"```yaml\n(backup:.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        lab.stages(yaml.safe_load(snippet), all="rest")
        yield lab


def fill(lab):
    """Returns the new rows."""
    lab.sql("create table orders as select id, md5(random()::text) || ' é' from generate_series(1, 500) id", "shop")
    return lab.sql(ORDERS, "shop")


def restored_rows(lab):
    """Restores the one dump into a new database, and deletes it."""
    (dump,) = (lab.folder / "home" / "backups").iterdir()
    lab.sql("create database restored")
    restore = ("pg_restore", "--dbname=postgres://tester@127.0.0.1/restored", "--exit-on-error", dump)
    lab.finish(lab._spawn(*restore))
    rows = lab.sql(ORDERS, "restored")
    lab.sql("drop database restored")
    dump.unlink()
    return rows


def has_shop(lab):
    return "shop" in lab.sql("select datname from pg_database")


def test_a_rollback_keeps_the_database_until_its_dump_is_made(lab):
    lab.configure(ROOT, DATABASE)
    lab.apply()
    rows = fill(lab)

    lab.sql("alter database shop allow_connections false")
    refused = lab.run("rollback", "--run", "--yes", "--allow-data-loss", code=1)
    assert (
        "The `backup` command runs first." in refused.stdout and "not currently accepting connections" in refused.text
    )
    assert has_shop(lab)

    lab.sql("alter database shop allow_connections true")
    outcomes = lab.roll_back("--run", "--allow-data-loss")
    assert [one["address"] for one in outcomes.reviews[0]["changes"] if one["runs_backup"]] == [
        "postgresql_database.shop"
    ]
    assert not has_shop(lab)
    assert restored_rows(lab) == rows and len(rows) == 500


@pytest.mark.long
def test_a_taint_an_apply_and_a_destroy_each_leave_a_dump(lab):
    lab.configure(ROOT, DATABASE)
    lab.apply()
    rows = fill(lab)
    lab.run("retry", "--taint", "postgresql_database.shop", "--yes", "--allow-data-loss")
    assert restored_rows(lab) == rows

    rows = fill(lab)
    lab.configure(ROOT)
    assert "The `backup` command runs first." in lab.run("plan", "--markdown", code=None).stdout
    lab.apply()
    assert not has_shop(lab) and restored_rows(lab) == rows

    lab.configure(ROOT, DATABASE)
    lab.apply()
    rows = fill(lab)
    lab.run("destroy", "--yes")
    assert not has_shop(lab) and restored_rows(lab) == rows

"""Rolling back a database with its roles and grants, judged by PostgreSQL and by a plain plan of the old files."""

import pytest

from support.postgresql import postgresql_lab

SHOP = """
resource "postgresql_role" "app" {
  name             = "app"
  login            = true
  connection_limit = 10
}

resource "postgresql_role" "reader" { name = "reader" }

resource "postgresql_database" "shop" {
  name     = "shop"
  encoding = "UTF8"
}

resource "postgresql_schema" "orders" {
  name     = "orders"
  database = postgresql_database.shop.name
}

resource "postgresql_grant" "connect" {
  for_each    = { app = postgresql_role.app.name, reader = postgresql_role.reader.name }
  database    = postgresql_database.shop.name
  role        = each.value
  object_type = "database"
  privileges  = ["CONNECT"]
}

resource "postgresql_grant" "orders" {
  database    = postgresql_database.shop.name
  schema      = postgresql_schema.orders.name
  role        = postgresql_role.app.name
  object_type = "schema"
  privileges  = ["USAGE", "CREATE"]
  depends_on  = [postgresql_grant.connect]
}
"""
# Its last grant fails, after all else is applied, since there is no such table.
AUDITOR = """
resource "postgresql_role" "audit" { name = "audit" }

resource "postgresql_grant" "audit" {
  database    = postgresql_database.shop.name
  schema      = postgresql_schema.orders.name
  role        = postgresql_role.audit.name
  object_type = "schema"
  privileges  = ["USAGE"]
  depends_on  = [postgresql_grant.orders]
}

resource "postgresql_grant" "ledger" {
  database    = postgresql_database.shop.name
  schema      = postgresql_schema.orders.name
  role        = postgresql_role.audit.name
  object_type = "table"
  objects     = ["ledger"]
  privileges  = ["SELECT"]
  depends_on  = [postgresql_grant.audit]
}
"""
GRANTS = """
select concat_ws(' ', grantee::regrole, privilege_type, object) from (
  select datname, datacl from pg_database where datname = 'shop'
  union all select nspname, nspacl from pg_namespace where nspname = 'orders'
) as objects (object, acl), aclexplode(acl) where grantee not in (0, 'tester'::regrole)
"""
FIRST_GRANTS = {"app CONNECT shop", "reader CONNECT shop", "app USAGE orders", "app CREATE orders"}


@pytest.fixture
def lab(engine_name, tmp_path):
    with postgresql_lab(tmp_path, engine_name) as lab:
        lab.configure(SHOP)
        lab.stages(database="postgresql_role.* postgresql_database.shop", grants="rest")
        yield lab


def grants(lab):
    return set(lab.sql(GRANTS, "shop"))


def connection_limits(lab):
    return set(lab.sql("select rolname, rolconnlimit from pg_roles where rolname !~ '^pg_|tester'"))


def encoding(lab):
    return lab.sql("show server_encoding", "shop")[0]


def add_a_row(lab):
    lab.sql("create table sales as select 'kept'", "shop")


def has_its_row(lab):
    return lab.sql("select * from sales", "shop", code=None) == ["kept"]


def assert_the_old_files_plan_nothing(lab):
    lab.configure(SHOP)
    lab.engine("init")
    lab.assert_converged()


def test_grants_come_back_after_a_failure_midway_and_the_data_stays(lab):
    lab.apply()
    add_a_row(lab)
    changed = SHOP.replace("connection_limit = 10", "connection_limit = 1").replace('"USAGE", "CREATE"', '"USAGE"')
    changed = changed.replace(", reader = postgresql_role.reader.name", "").replace('"CONNECT"', '"CONNECT", "CREATE"')
    lab.configure(changed, AUDITOR)
    lab.apply(code=1)
    assert grants(lab) == {"app CONNECT shop", "app CREATE shop", "app USAGE orders", "audit USAGE orders"}
    assert connection_limits(lab) == {"app|1", "reader|-1", "audit|-1"}

    outcomes = lab.roll_back("--run")
    assert outcomes == {
        "postgresql_role.app": "restored",
        "postgresql_role.audit": "removed",
        'postgresql_grant.connect["app"]': "restored",
        'postgresql_grant.connect["reader"]': "recreated",
        "postgresql_grant.orders": "restored",
        "postgresql_grant.audit": "removed",
        "postgresql_grant.ledger": "may exist outside state",
    }
    assert outcomes.approvals_needed == 1
    assert (grants(lab), connection_limits(lab)) == (FIRST_GRANTS, {"app|10", "reader|-1"})
    assert has_its_row(lab)
    assert_the_old_files_plan_nothing(lab)


@pytest.mark.long
def test_a_replaced_database_goes_back_only_with_consent_and_gets_its_grants_again(lab):
    lab.apply()
    lab.configure(SHOP.replace("UTF8", "LATIN1"))
    lab.apply()
    add_a_row(lab)

    refused = lab.roll_back("--run", code=1)
    assert refused["postgresql_database.shop"] == "not restored" and "--allow-data-loss" in refused.message
    assert "Nothing was changed" in refused.message
    assert (encoding(lab), grants(lab), has_its_row(lab)) == ("LATIN1", FIRST_GRANTS, True)

    outcomes = lab.roll_back("--run", "--allow-data-loss")
    assert outcomes["postgresql_database.shop"] == outcomes["postgresql_schema.orders"] == "recreated"
    assert outcomes.approvals_needed == 1
    assert (encoding(lab), grants(lab), has_its_row(lab)) == ("UTF8", FIRST_GRANTS, False)

    assert "--reapply" in lab.apply(code=3).text
    assert encoding(lab) == "UTF8"
    assert_the_old_files_plan_nothing(lab)


@pytest.mark.long
def test_grants_that_vanished_with_the_database_come_back_though_the_run_never_made_them_again(lab):
    (lab.root / "stages.yaml").unlink()
    lab.flags = ("--auto-stages",)
    lab.apply()
    lab.configure(SHOP.replace("UTF8", "LATIN1"))
    # An approved file has no change that makes up for a loss, so the run stops with the grants gone.
    lab.run("plan", "--out", approved := lab.folder / "approved.json")
    assert "its create was not reviewed" in lab.run("apply", "--approved", approved, code=3).text
    assert (encoding(lab), grants(lab)) == ("LATIN1", set())

    assert lab.roll_back("--run", "--allow-data-loss").approvals_needed == 1
    assert (encoding(lab), grants(lab)) == ("UTF8", FIRST_GRANTS)
    assert_the_old_files_plan_nothing(lab)

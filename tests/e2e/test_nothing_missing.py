"""A run ends with all that the files describe, where the engine's own plan would not show what is missing."""

import pytest

from support.estates import output
from support.postgresql import postgresql_lab
from support.stack import data, run_on_create
from support.tools import provider_mirror

DATABASE = """
resource "postgresql_role" "app" { name = "app" }

resource "postgresql_database" "shop" {
  name     = "shop"
  encoding = "UTF8"
}

resource "postgresql_schema" "orders" {
  name     = "orders"
  database = postgresql_database.shop.name
}

resource "postgresql_grant" "connect" {
  database    = postgresql_database.shop.name
  role        = postgresql_role.app.name
  object_type = "database"
  privileges  = ["CONNECT"]
}

resource "postgresql_grant" "orders" {
  database    = postgresql_database.shop.name
  schema      = postgresql_schema.orders.name
  role        = postgresql_role.app.name
  object_type = "schema"
  privileges  = ["USAGE"]
  depends_on  = [postgresql_grant.connect]
}
"""
GRANTS = """
select concat_ws(' ', privilege_type, object) from (
  select datname, datacl from pg_database where datname = 'shop'
  union all select nspname, nspacl from pg_namespace where nspname = 'orders'
) as objects (object, acl), aclexplode(acl) where grantee = 'app'::regrole
"""
CLOCK = """
resource "time_rotating" "clock" {
  rfc3339       = "2020-01-01T00:00:00Z"
  rotation_days = 1
}
"""
BUNDLE = """
data "archive_file" "bundle" {
  type        = "zip"
  output_path = "${path.module}/bundle.zip"
  source {
    filename = "handler.txt"
    content  = terraform_data.site.output
  }
}
"""


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    return str(provider_mirror(tmp_path_factory.mktemp("mirror"), "local", "time", "archive"))


@pytest.fixture
def stack(stack, mirror):
    stack.env["TF_CLI_CONFIG_FILE"] = mirror
    return stack


@pytest.mark.long
@pytest.mark.parametrize("targets", ["rest", "auto"])
def test_a_replaced_database_gets_its_schema_and_grants_back(engine_name, tmp_path, targets):
    def assert_whole(said):
        assert set(lab.sql(GRANTS, "shop")) == {"CONNECT shop", "USAGE orders"}
        assert "may take with it" in said and "after the replacement of postgresql_database.shop" in said
        assert "outside" not in said
        lab.assert_converged()

    with postgresql_lab(tmp_path, engine_name) as lab:
        lab.configure(DATABASE)
        lab.stages(all=targets)
        lab.apply()
        lab.configure(DATABASE.replace("UTF8", "LATIN1"))
        assert_whole(lab.apply().text)
        assert lab.sql("show server_encoding", "shop") == ["LATIN1"]
        assert_whole(lab.run("retry", "--taint", "postgresql_database.shop", "--yes", "--allow-data-loss").text)


def test_a_later_stages_data_source_is_read_after_the_gate(stack):
    health = 'data "local_file" "health" {\n  filename = "ready"\n  depends_on = [terraform_data.service]\n}\n'
    stack.stages(service={"targets": "service", "wait": "echo up > ready"}, app="rest")
    for version in (1, 2):
        service = data("service", run_on_create("rm -f ready"), triggers_replace=version)
        stack.configure(service, health, data("app"), output("health", "data.local_file.health.content"))
        stack.apply()
    assert stack.raw_state()["outputs"]["health"]["value"] == "up\n"


@pytest.mark.parametrize(
    "more",
    [pytest.param("", marks=pytest.mark.long), data("stamp", input="timestamp()")],
    ids=["alone", "beside another repeat"],
)
def test_what_every_refresh_drops_stays_in_the_state(stack, more):
    server = data("server", input="time_rotating.clock.rfc3339")
    disk = data("disk", for_each="toset([terraform_data.server.output])")
    due = output("due", "time_rotating.clock.rotation_rfc3339")
    stack.configure(CLOCK, server, disk, more, due, output("constant", 1))
    stack.stages(all="auto")
    stack.apply()
    outputs = {name: one["value"] for name, one in stack.raw_state()["outputs"].items()}
    assert outputs == {"due": "2020-01-02T00:00:00Z", "constant": 1} and "time_rotating.clock" in stack.state()


@pytest.mark.parametrize("targets", ["rest", pytest.param("auto", marks=pytest.mark.long)])
def test_the_readers_of_a_file_get_what_the_run_writes(stack, targets):
    stack.write("schema.txt", "left from before")
    stack.write("table/main.tf", 'variable "text" {}', data("this", input="var.text"))
    stack.stages(all=targets)
    for version in ("v1", "v2"):
        stack.configure(
            f'resource "local_file" "schema" {{\n  filename = "schema.txt"\n  content = "{version}"\n}}\n',
            'data "local_file" "by_path" { filename = "./schema.txt" }',
            "locals { text = file(local_file.schema.filename) }",
            'module "table" {\n  source = "./table"\n  text = file("${path.module}/schema.txt")\n}\n',
            data("both", input="[local.text, data.local_file.by_path.content]"),
        )
        stack.apply()
        inputs = stack.inputs()
        assert (inputs["both"], inputs["module.table.this"]) == ([version, version], version)


@pytest.mark.long
def test_a_function_gets_the_archive_that_the_run_packs(stack):
    stack.stages(all="auto")
    hashes = set()
    for version in ("v1", "v2"):
        function = data("function", input="filebase64sha256(data.archive_file.bundle.output_path)")
        stack.configure(data("site", input=f'"{version}"', triggers_replace=f'"{version}"'), BUNDLE, function)
        stack.apply()
        hashes.add(stack.inputs()["function"])
        stack.assert_converged()
    assert len(hashes) == 2


@pytest.mark.long
def test_so_does_one_in_a_written_stage_after_a_taint(stack):
    function = data("function", input="filebase64sha256(data.archive_file.bundle.output_path)")
    stack.configure(data("site"), BUNDLE.replace("site.output", "site.id"), function)
    stack.stages(all="auto")
    stack.apply()
    first = stack.inputs()["function"]
    stack.stages(all="rest")
    stack.run("retry", "--taint", "terraform_data.site", "--yes")
    assert stack.inputs()["function"] != first
    stack.assert_converged()

"""One change deletes an object in one root, and what uses it in later ones."""

import json

import pytest

from support import approving
from support.estates import Estate, output, variable
from support.stack import data, run_on_destroy
from tfstages.model import commands

NAMES = "[for one in terraform_data.{} : one.output]"
POOL, VM = 'delete pool.pool["green"]', 'delete vm.vm["green"]'


def pools(estate, *names, value=NAMES):
    pool = data("pool", for_each=f"toset({json.dumps(names)})", input="each.key")
    estate.configure("pool", pool, output("names", value.format("pool")))


def members(estate, root, *more, lines=()):
    block = data(root, *lines, for_each="toset(var.names)", input="each.key")
    estate.configure(root, variable("names"), block, output("names", NAMES.format(root)), *more)


@pytest.fixture
def estate(fake):
    estate = Estate(fake)
    pools(estate, "blue", "green")
    members(estate, "vm")
    wire(estate)
    return estate


def wire(estate, top=None, vm=None, **more):
    estate.stages(top, pool={}, vm={"inputs": {"names": "pool.names"}} | (vm or {}), **more)


def drop_green(estate, code=0, **fields):
    estate.run("apply", code=0)
    pools(estate, "blue")
    return estate.run("apply", code=code, **fields)


@pytest.mark.parametrize("targets", ["rest", "auto", "vm"])
def test_the_user_goes_first_and_the_first_review_says_so(estate, targets):
    wire(estate, vm={"targets": targets})
    drop_green(estate)
    assert estate.steps() == [VM, POOL]
    assert 'terraform_data.vm["green"] in vm' in estate.asked()[0].notes[-1]
    assert estate.pending("vm", {"names": ["blue"]}) == [] and estate.outputs("vm") == {"names": ["blue"]}


def test_from_an_automatic_stage_and_through_several_roots(estate):
    members(estate, "dns")
    vm, dns = ({"inputs": {"names": f"{source}.names"}} for source in ("pool", "vm"))
    estate.stages(pool={"targets": "auto"}, vm=vm, dns=dns)
    drop_green(estate)
    assert estate.steps() == ['delete dns.dns["green"]', VM, POOL]


def test_a_rollback_brings_both_back(estate):
    drop_green(estate)
    estate.run("rollback", code=0, whole_run=True)
    assert estate.steps() == ['create pool.pool["green"]', 'create vm.vm["green"]']


def test_an_approved_file_covers_it(estate, fake):
    estate.run("apply", code=0)
    pools(estate, "blue")
    approving.review(fake)
    approving.apply(fake)
    assert estate.steps() == [VM, POOL]


def test_what_is_new_waits_for_its_turn(estate):
    estate.run("apply", code=0)
    pools(estate, "blue", "red", value='["blue", "red"]')
    estate.run("apply", code=0)
    assert estate.steps() == [VM, POOL, 'create pool.pool["red"]', 'create vm.vm["red"]']


def test_blocks_that_leave_both_roots_and_a_deletion_that_has_nothing_to_do_with_it(estate):
    estate.configure("pool", data("pool", input='"green"'), data("other"))
    estate.configure("vm", data("vm", input='"pools/green"'), data("unrelated", input='"old"'))
    estate.stages(pool={}, vm={"needs": ["pool"]})
    estate.run("apply", code=0)
    estate.configure("pool", data("other"))
    estate.configure("vm", data("kept"))
    estate.run("apply", code=0)
    assert estate.steps()[:2] == ["delete vm.vm", "delete pool.pool"] and "delete vm.unrelated" in estate.steps()[2:]


def test_a_user_that_moves_to_a_pool_that_exists_is_replaced_first(estate):
    estate.configure("vm", variable("names"), data("vm", triggers_replace="var.names"))
    drop_green(estate)
    assert estate.steps() == ["replace vm.vm", POOL]


def test_but_not_into_one_that_is_yet_to_be_made(estate):
    estate.configure("vm", variable("names"), data("vm", triggers_replace="var.names"))
    estate.run("apply", code=0)
    pools(estate, "blue", "red", value='["blue", "red"]')
    assert "still used by terraform_data.vm in vm" in estate.run("apply", code=3).message and estate.steps() == []
    estate.run("apply", code=0, allow_wider=True)
    assert estate.steps()[-1] == "replace vm.vm"
    assert "terraform_data.vm in vm may still use what is deleted" in estate.asked()[0].warnings[0]


def test_nothing_goes_unless_the_upstream_deletion_is_approved(estate, fake):
    wire(estate, {"protect": ["terraform_data.pool"]})
    drop_green(estate, code=3)
    assert estate.steps() == []
    wire(estate)
    fake.do(commands.Apply(approval="ask"), 3, answers=[False])
    assert estate.steps() == []


def test_nor_does_the_upstream_object_go_if_its_user_may_not(estate, fake):
    wire(estate, {"protect": ["terraform_data.vm"]})
    drop_green(estate, code=3)
    assert estate.steps() == []
    wire(estate)
    fake.do(commands.Apply(approval="ask"), 3, answers=[True, False])
    assert estate.steps() == []


def test_a_user_that_cannot_be_deleted_holds_the_object_until_a_retry(estate, fake):
    members(estate, "vm", lines=[run_on_destroy("test ! -e $SIGNALS/stuck")])
    fake.signal("stuck")
    assert "its users in stage vm had to go first" in drop_green(estate, code=1).message
    assert 'pool.pool["green"]' not in estate.steps()
    fake.clear("stuck")
    estate.run("retry", code=0)
    assert estate.steps() == [VM, POOL]


def test_a_deletion_that_another_root_may_yet_call_off_is_not_made_early(estate):
    def spare(*names):
        estate.configure("spare", data("spare", input=json.dumps(names)), output("names", json.dumps(names)))

    def pool(*names):
        estate.configure("pool", data("pool", for_each=f"toset({json.dumps(names)})"), output("last", f'"{names[-1]}"'))

    spare("blue")
    pool("blue", "green")
    vm = data("vm", for_each="toset([var.last, var.spare[0]])", input="each.key")
    estate.configure("vm", variable("spare"), variable("last"), vm)
    inputs = {"last": "pool.last", "spare": "spare.names"}
    estate.stages(pool={}, spare={"needs": ["pool"]}, vm={"inputs": inputs})
    estate.run("apply", code=0)
    pool("blue")
    spare("green")
    estate.run("apply", code=0, allow_wider=True)
    assert VM not in estate.steps()


def test_an_output_that_is_not_known_is_named_before_the_change(estate):
    estate.run("apply", code=0)
    pools(estate, "blue", "red")
    estate.run("apply", code=0)
    assert "Not known until this is applied: the output names" in estate.asked()[0].warnings[0]
    assert estate.steps()[0] == POOL


@pytest.mark.parametrize(
    ("keys", "fields", "why"),
    [({}, {"stage": "pool"}, "it was not asked for"), ({"before": "true"}, {}, "its `before` commands")],
)
def test_a_deletion_whose_user_cannot_go_first_is_out_of_scope(estate, keys, fields, why):
    wire(estate, vm=keys)
    message = drop_green(estate, code=3, **fields).message
    assert 'still used by terraform_data.vm["green"] in vm' in message and estate.steps() == []
    estate.run("apply", code=0, allow_wider=True, **fields)
    assert f"and cannot go first: {why}" in estate.asked()[0].warnings[0] and estate.steps()[0] == POOL


def test_a_root_that_takes_nothing_of_it_is_not_planned_twice(estate, fake):
    estate.configure("vm", data("vm"))
    estate.stages(pool={}, vm={"needs": ["pool"]})
    estate.run("apply", code=0)
    pools(estate, "blue")
    fake.engines.calls.clear()
    estate.run("apply", code=0)
    assert [name for name, _ in fake.engines.calls].count("plan") == 2

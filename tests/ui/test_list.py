import pytest

from tfstages.model import commands, events

WEB = "module.shop.helm_release.web[10]"


@pytest.mark.parametrize("size", [(80, 24), (120, 40), (200, 50)])
async def test_a_failure_is_under_the_cursor_with_its_source_line_and_advice(failed_run, screen, size):
    async with screen(*size) as ui:
        await ui.shows("Error: timed out", "web.tf:7: wait = true", "Raise the timeout.", "1 failed")
        assert ui.selected().split() == ["✗", "helm_release.web[10]", "create", "failed", "30s", "tainted"]
        assert all(word in ui.line("tfstages") for word in ("infra", "local", "default", "OpenTofu 1.11.0"))


async def test_resources_are_grouped_by_module_in_natural_order_and_groups_fold(failed_run, screen):
    async with screen(120, 40) as ui:
        text = await ui.shows("web[2]")
        places = [text.index(name) for name in ("aws_vpc", "helm_release.dns", "▾ module.shop", "web[2]", "web[10] ")]
        assert places == sorted(places)
        await ui.press("left")
        await ui.shows("▸ module.shop  … 2 resources, 1 failed", without=["web[2]"])
        await ui.press("g", "e")
        await ui.until(lambda: "web[10]" in ui.selected())


async def test_a_filter_typed_quickly_starts_nothing(failed_run, screen, desk):
    async with screen(120, 40) as ui:
        await ui.press(*"/aws_eks", "enter")
        await ui.shows("matching aws_eks", without=["aws_vpc", "helm_release.dns"])
        assert "aws_eks_cluster.main" in ui.selected()
        await ui.press("escape", *"/tainted", "enter")
        await ui.shows("matching tainted", "web[10]", without=["web[2]"])
        await ui.press(*"/zzz")
        await ui.shows("Nothing matches the filter.")
        await ui.press("enter", "enter", "t", "z", "left", "escape")
        await ui.shows("aws_vpc", without=["matching"])
    assert desk.requests == []


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ("t", commands.Retry(addresses=(WEB,), root="", taint=True)),
        ("r", commands.Retry(addresses=(WEB,), root="")),
        ("u", commands.Untaint(addresses=(WEB,), root="")),
        ("z", commands.Rollback(addresses=(WEB,), root="")),
        ("kkz", commands.Rollback(addresses=("module.shop",), root="")),
        ("gz", commands.Rollback(stage="cluster")),
        ("Z", commands.Rollback(whole_run=True)),
        ("s", commands.Apply(stage="apps")),
        ("gD", commands.Destroy(stage="cluster")),
    ],
)
async def test_a_key_asks_for_the_selection_and_never_approves(failed_run, screen, desk, keys, wanted):
    async with screen() as ui:
        await ui.press(*keys)
        await ui.shows("noted 1")
    assert desk.requests == [wanted]


async def test_hints_follow_the_selection(failed_run, screen):
    async with screen(200, 50) as ui:
        await ui.shows("t taint+retry  r retry  Z roll back run  u untaint", "z roll back this")
        await ui.press("k")
        await ui.shows("e next failed  Enter details  Z roll back run", "z roll back this", without=["untaint"])
        await ui.press("g")
        await ui.shows("s this stage", "D destroy", without=["taint+retry", "r retry"])


async def test_help_and_the_palette_list_every_key(failed_run, screen, desk):
    async with screen(100, 50) as ui:
        meanings = [key.meaning for _, keys in ui.app.main.KEY_GROUPS for key in keys]
        await ui.press("?")
        await ui.shows(*meanings)
        await ui.press("escape", "ctrl+p")
        await ui.shows(*meanings)
        await ui.pilot.press(*"untaint")
        await ui.shows("untaint the selected", without=["cancel gracefully"])
        await ui.pilot.press("enter")
        await ui.shows("noted 1")
    assert desk.requests[0].name == "untaint"


async def test_the_mouse_selects_opens_and_presses_hints(failed_run, screen):
    async with screen(120, 40) as ui:
        row = (await ui.shows("aws_vpc")).split("\n").index(ui.line("aws_vpc.main"))
        await ui.pilot.click(offset=(10, row))
        await ui.until(lambda: "aws_vpc.main" in ui.selected())
        await ui.pilot.click(offset=(10, row), times=2)
        await ui.shows("create done, in stage cluster", "Esc back")
        await ui.pilot.click(offset=(ui.hints().index("Esc"), 39))
        await ui.shows("Resources")


async def test_columns_stay_put_and_what_is_cut_says_so(record, screen):
    run = record({"cluster": "A description that goes on " * 5})
    run.apply("cluster", ["a.short"])
    async with screen() as ui:
        await ui.shows("a.short")
        column = ui.line("a.short").index("done")
        run.apply("cluster", ["aws_iam_role_policy_attachment." + "long_" * 20 + 'name["last"]'])
        await ui.shows('name["last"]')
        assert {ui.line(name).index("done") for name in ("a.short", '["last"]', "A description")} == {column}
        assert "…" in ui.line("A description")
        assert "…" in ui.line('["last"]')


async def test_progress_has_an_estimate_from_a_run_that_did_the_same(record, screen):
    earlier = record(start=1_000_000)
    earlier.apply("cluster", ["a.slow", "a.quick"], seconds=600)
    earlier.end()
    run = record(run=2)
    run.begin("cluster", ["a.slow", "a.quick"])
    run.progress("running", "a.slow", "a.quick")
    run.progress("done", "a.quick")
    async with screen() as ui:
        await ui.shows("████░░░░ 1/2", "of ~10m00s → · apps")
        assert "of ~10m00s" in ui.line("a.slow")


async def test_the_cursor_follows_the_work_in_a_long_list_until_it_is_moved(record, screen):
    names = [f"a.b[{number}]" for number in range(100)]
    (run := record()).begin("cluster", names)
    async with screen() as ui:
        run.progress("running", names[70])
        await ui.until(lambda: "a.b[70]" in ui.selected())
        await ui.press("g")
        run.progress("running", names[90])
        await ui.shows("2 running")
        assert "cluster" in ui.selected()


async def test_the_timeline_puts_the_longest_first(failed_run, screen):
    async with screen() as ui:
        await ui.press("T")
        lines = (await ui.shows("9m35s of work")).split("\n")
        assert lines[2].split()[1:3] == ["aws_eks_cluster.main", "9m00s"]
        assert lines[2].count("■") > 10 * ui.line("aws_vpc").count("■")


async def test_history_opens_an_earlier_run_with_its_log_and_no_actions(failed_run, record, screen, desk):
    (later := record(run=2)).add(events.Log("a later line"))
    later.end()
    async with screen() as ui:
        await ui.shows("a later line")
        await ui.press("h")
        await ui.shows("History", "operator", "failed", "9m35s")
        await ui.press("j", "enter", "a", "t")
        await ui.shows("run 1", "the control plane is up", without=["a later line"])
        await ui.press("escape", "escape")
        await ui.shows("a later line")
    assert desk.requests == []


async def test_z_in_the_history_returns_to_that_run_unless_a_newer_has_its_number(failed_run, record, screen, desk):
    record(run=2).end()
    (twin := record(run=3)).end()
    twin.job.journal.write_text(twin.job.journal.read_text().replace('"run":3', '"run":2'))
    async with screen() as ui:
        await ui.press("h")
        await ui.shows("History", "z roll back to just after it")
        await ui.press("j", "z")
        await ui.shows("A newer run is numbered 2 too")
        await ui.press("j", "z")
        await ui.shows("noted 1", without=["History"])
    assert desk.requests == [commands.Rollback(to_run=1)]


async def test_a_lock_is_counted_down_and_recovery_is_offered(record, screen, desk):
    run = record()
    async with screen() as ui:
        run.add(waiting := events.Waiting("The state is locked by ci.", until=ui.app.main.feed.now() + 1000))
        first = (await ui.shows("16m", "left. The state is locked by ci.")).split("\n")[-2]
        await ui.shows(waiting.reason, without=[first])
        run.add(events.StateFault("locked", "Still locked by ci."))
        run.end(3, "Refused.")
        await ui.shows("Needs recovery", "Still locked by ci.", "R recover", without=["a apply"])
        await ui.press("R")
        await ui.shows("noted 1")
    assert desk.requests == [commands.Recover()]


async def test_many_stages_and_tiny_terminals_keep_the_active_stage_in_sight(record, screen):
    run = record({f"stage-{number}": "" for number in range(40)})
    run.begin("stage-30", ["a.b"])
    async with screen() as ui:
        await ui.shows("stage 31 of 40: ► stage-30")
        for size in ((20, 5), (3, 2), (200, 10), (200, 50), (80, 24)):
            await ui.pilot.resize_terminal(*size)
            await ui.press("?", "escape", "f", "f", "T", "escape", "enter", "escape")
        await ui.shows("stage 31 of 40: ► stage-30", "x cancel")


async def test_an_error_that_was_rolled_back_is_shown_as_past(record, screen):
    run = record()
    run.begin("apps", ["a.web"])
    run.progress("failed", "a.web")
    run.add(events.Problem("timed out", "", "", "apps", "a.web"))
    async with screen() as ui:
        await ui.shows("Error: timed out")
        run.add(events.Undone([events.Result(root="", address="a.web", outcome="removed")]))
        await ui.shows("removed", without=["Error: timed out"])

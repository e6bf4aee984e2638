import pytest

from tfstages.model.events import Log

LINES = 3000


@pytest.fixture
def run(record):
    run = record()
    run.apply("cluster", ["a.one", "module.m.a.two"])
    run.add_all(
        Log(f"line {n} {'Größe “x”' * (n == 1500)}.", "error" if n in (700, 701, 2100) else "info", "cluster", "a.one")
        for n in range(LINES)
    )
    run.add(Log("from the module", "info", "cluster", "module.m.a.two"), Log("of the apps", "info", "apps"))
    return run


async def test_it_follows_pauses_and_follows_again(run, screen):
    async with screen() as ui:
        await ui.press("tab", "space")
        await ui.shows("paused", f"of {LINES + 2}")
        run.add(Log("while paused"))
        await ui.shows(f"of {LINES + 3}", without=["while paused"])
        await ui.press("space")
        await ui.shows("while paused", "following")
        await ui.press("g")
        await ui.shows("line 0 ", "paused")
        await ui.press("G")
        run.add(Log("the newest"))
        await ui.shows("the newest")


async def test_search_and_errors_go_round(run, screen):
    async def lands_on(text, *keys):
        await ui.press(*keys)
        await ui.shows(text, f"at line {int(text.split()[1]) + 1} of")

    async with screen() as ui:
        await lands_on("line 1500 Größe", "f", *"/GRÖßE", "enter")
        await lands_on("line 2990 ", *"/line 299", "enter")
        await lands_on("line 299 ", "N")
        await lands_on("line 2999 ", "N")
        await lands_on("line 299 ", "n")
        for error in (700, 2100, 700):
            await lands_on(f"line {error} ", "e")
        await ui.press(*"/level", "enter")
        await ui.shows("No line has level")


async def test_l_narrows_it_to_the_selection(run, screen):
    async with screen() as ui:
        await ui.press("l")
        await ui.shows("Log of stage cluster", "from the module", "line 2999", without=["of the apps"])
        await ui.press("j")
        await ui.shows("Log of a.one", "line 2999", without=["from the module"])
        await ui.press("j")
        run.add(Log("more of it", "info", "cluster", "module.m.a.two"))
        await ui.shows("Log of module.m", "from the module", "more of it", without=["line 2999"])
        await ui.press("l")
        await ui.shows("of the apps")


async def test_long_and_wide_lines_wrap_and_controls_in_a_journal_are_dropped(run, screen):
    run.add(Log("x" * 1_000_000), Log("漢字" * 30 + " the end"), Log("\x1b]52;c;QQ==\x07[/x] [b]plain\x1b[2J"))
    async with screen() as ui:
        text = await ui.shows("the end", "[/x] [b]plain")
        assert text.count("漢") == 30
        assert "\x1b" not in text
        assert {strip.cell_length for strip in ui.strips()} == {80}


async def test_a_torn_line_is_passed_over(run, screen):
    with run.job.journal.open("ab") as journal:
        journal.write(b'{"type":"log","at":1,"te\n')
    run.add(Log("after the tear"))
    async with screen() as ui:
        assert "of the apps" in await ui.shows("after the tear")

"""The prompt and the key hints, which are Textual's `Input` and `Footer`."""

import asyncio

from textual import events as terminal

from tfstages.model.review import Change


async def test_typed_and_pasted_text_is_neither_markup_nor_commands(failed_run, screen, desk):
    async with screen() as ui:
        await ui.press(*"/[/x]", "space", *"[b]q", "backspace")
        ui.app.post_message(terminal.Paste("\x1b[2Ja\ny\n"))
        await ui.shows("Filter by text or status: [/x] [b]a y", "matching [/x] [b]a y")
        await ui.press("ctrl+u", *"web", "enter", *"/[2")
        await ui.shows("Filter by text or status: web[2", "matching web[2")
    assert desk.requests == []


async def test_arrows_move_in_the_list_while_a_filter_is_typed(failed_run, screen):
    async with screen() as ui:
        await ui.press(*"/we", "up", "b")
        await ui.shows("status: web")
        assert "web[2]" in ui.selected()


async def test_the_end_of_a_long_filter_stays_visible(failed_run, screen):
    async with screen() as ui:
        await ui.press("/", *"x" * 90, *"end")
        await ui.shows("xend")
        await ui.press("enter", "/")
        await ui.shows("xend", "Filter by")


async def test_a_prompt_takes_keys_before_its_screen_is_drawn(failed_run, screen):
    async with screen() as ui:
        await ui.press("h")
        await ui.shows("History")
        await ui.press("enter", *"/vpc")
        await ui.shows("run 1", "status: vpc", "matching vpc")


async def test_an_open_prompt_has_a_cursor_and_never_repaints_by_itself(failed_run, screen, monkeypatch):
    async with screen() as ui:
        await ui.press(*"/web")
        await ui.shows("status: web")
        assert [segment.text for segment in ui.strips()[-2] if segment.style.reverse] == [" "]
        await ui.pilot.pause(0.3)
        painted = []
        monkeypatch.setattr(ui.app, "_display", lambda screen, update: painted.append(update))
        await asyncio.sleep(1.2)
        assert not any(painted)


async def test_ctrl_c_hides_the_prompt_and_keeps_its_text(record, screen):
    record()
    async with screen() as ui:
        await ui.press(*"/web", "ctrl+c")
        await ui.shows("Leave or cancel?", "Esc stay", without=["Filter by"])
        await ui.press("escape")
        await ui.shows("status: web", "Enter keep")


async def test_the_confirmation_word_is_not_markup_and_clicking_a_hint_types_nothing(record, screen):
    record().ask("apps", [Change(f"a.b[{number}]", "delete") for number in range(100)], confirm="[/x]")
    async with screen() as ui:
        await ui.shows("Type [/x] and Enter to go on:", "↓ 80 more")
        await ui.pilot.click(offset=(ui.hints().index("↓"), 23))
        await ui.shows("↓ 79 more")
        await ui.press(*"[/x]", "enter")
        await ui.shows("Confirmed.", "y approve")


async def test_hints_fit_80_columns_and_keep_help_and_leave(failed_run, screen):
    async with screen(200, 50) as ui:
        await ui.shows("o outputs  h history", "? help  q leave")
        await ui.pilot.resize_terminal(80, 24)
        await ui.until(lambda: ui.hints() == " t taint+retry  r retry  Z roll back run  u untaint  ? help  q leave")


async def test_hints_stay_current_while_the_window_lacks_the_focus(record, screen):
    run = record()
    async with screen() as ui:
        await ui.shows("x cancel")
        ui.app.post_message(terminal.AppBlur())
        await ui.until(lambda: not ui.app.app_focus)
        run.end()
        await ui.shows("a apply", without=["x cancel"])

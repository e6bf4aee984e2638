"""The review's key that holds a change back."""

from tfstages.model import events
from tfstages.model.review import Change, HeldChange

CHANGES = [Change("a.db", "replace", stage="apps"), Change('a.web["eu"]', "create", stage="apps")]


async def test_h_holds_the_selected_change_back_and_the_next_review_names_what_waits(record, screen):
    run = record()
    review = run.ask("apps", CHANGES, can_hold_back=True)
    async with screen() as ui:
        await ui.shows("h hold back", "Tab next")
        await ui.press("tab", "h")
        answer = run.job.control.answer_to(review.id)
        assert (answer.approved, answer.exclusion) == (False, '.:a.web["eu"]')
        run.add(events.ReviewClosed(review.id, "held back", "operator"))
        held = [HeldChange('a.web["eu"]', "create"), HeldChange("a.dns", "update", reason='it depends on a.web["eu"]')]
        run.ask("apps", CHANGES[:1], can_hold_back=True, held_back=held)
        await ui.shows("y approve", 'a.web["eu"] (to create): excluded', 'a.dns (to update): it depends on a.web["eu"]')


async def test_h_answers_nothing_where_it_is_not_offered(record, screen):
    run = record()
    review = run.ask("apps", CHANGES)
    async with screen() as ui:
        await ui.shows("y approve", without=["hold back"])
        await ui.press("h")
        await ui.shows("Nothing can be held back")
    assert run.job.control.answer_to(review.id) is None


async def test_h_needs_no_confirmation_word(record, screen):
    run = record()
    review = run.ask("apps", CHANGES, can_hold_back=True, confirm="lose data")
    async with screen() as ui:
        await ui.shows("Type lose data", "h hold back")
        await ui.press("h")
        assert run.job.control.answer_to(review.id).exclusion == ".:a.db"

"""The screen with no run under way, and its header."""

from tfstages.model import commands, events
from tfstages.model.destinations import Destination
from tfstages.model.findings import Findings, Values
from tfstages.model.review import Attribute, Change, Review

VPC, WEB = "aws_vpc.main", "helm_release.web"


def deploy(desk):
    """The state has two resources, and nothing has been run from this folder."""
    values = {VPC: {"cidr": '"10.0.0.0/16"', "id": '"vpc-0abc"'}, WEB: {"name": '"web"', "token": "(sensitive)"}}
    desk.findings = Findings(
        [events.Inventory("", [events.Item(VPC, "cluster"), events.Item(WEB, "apps")])],
        resources=[
            Values("", address, [Attribute(path, None, text) for path, text in own.items()])
            for address, own in values.items()
        ],
    )


async def test_moving_shows_each_resources_values_and_the_filter_finds_one(desk, screen):
    deploy(desk)
    async with screen() as ui:
        await ui.shows("• cluster → • apps", "deployed", "p plan  a apply  d drift", without=["pending"])
        await ui.press("j")
        text = await ui.shows('id = "vpc-0abc"', without=["── Log"])
        assert text.index("id =") < text.index("cidr =") and ui.hints().startswith(" Enter details")
        await ui.press("G")
        await ui.shows("token = (sensitive)")
        await ui.press("tab")
        await ui.shows("── Log", without=["token ="])
        await ui.press("tab", *"/VPC-0ab")
        await ui.shows("matching VPC-0ab in a value", without=[WEB])
        assert VPC in ui.selected()


async def test_one_key_shows_drift_and_marks_it_in_the_list(desk, record, screen):
    def look_for_drift():
        job = record(command="plan")
        change = Change(WEB, "update", stage="apps", attributes=[Attribute("replicas", "2", "9")])
        job.add(*desk.findings.events, events.Previewed(Review("Stage apps", 0, "apps", [change], is_drift=True)))
        job.end(0, "1 resource changed outside Terraform.")
        return job.job

    deploy(desk)
    desk.jobs.append(look_for_drift)
    async with screen() as ui:
        await ui.press("d")
        await ui.shows("Drift:", f"~ {WEB} was changed outside Terraform", "replicas: 2 → 9")
        assert desk.requests == [commands.Plan(drift=True)]
        await ui.press("escape")
        await ui.shows("1 drifted", "replicas: 2 → 9", "v view drift", without=["Drift:"])
        assert WEB in ui.selected() and "drifted" in ui.selected()


async def test_the_header_says_what_is_being_changed_also_above_a_review(record, screen):
    run = record()
    cluster = Destination("kubernetes", context="prod-eu", host=f"{'0123ABCD' * 4}.gr7.eu-west-1.eks.example.test")
    run.add(events.DestinationsFound("", [Destination("aws", account="111111111111", region="eu-west-1"), cluster]))
    run.ask("apps", [Change(WEB, "create")])
    async with screen() as ui:
        text = await ui.shows("y approve")
        assert text.split("\n")[1] == " aws 111111111111 eu-west-1 · kubernetes prod-eu"
        await ui.pilot.resize_terminal(160, 40)
        await ui.shows("aws account 111111111111 eu-west-1 · kubernetes context prod-eu 0123ABCD")


async def test_the_logs_title_says_what_the_engine_is_at_while_it_only_refreshes(record, screen):
    run = record()
    run.add(events.Log(f"{VPC}: Refreshing state...", verbose=True))
    async with screen() as ui:
        await ui.shows(f"─ {VPC}: Refreshing state... ──")
        run.end()
        await ui.shows("Done.", without=["Refreshing"])

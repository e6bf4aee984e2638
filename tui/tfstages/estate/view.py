"""Puts the estate's records together for `status` and the screen."""

from collections import Counter

from tfstages.estate import departed
from tfstages.estate.differences import Differences
from tfstages.estate.records import Estate, Known
from tfstages.model.estate import Cell, EstateView
from tfstages.model.ownership import Ownership
from tfstages.model.run import BROKEN
from tfstages.model.stages import Stage, StagesFile
from tfstages.model.text import clean
from tfstages.records.root_status import Drift
from tfstages.store.layout import Store


def view_of(estate: Estate, stages: StagesFile, store: Store) -> EstateView:
    """Returns a cell for each selected stage."""
    estate.read_ahead(stages.roots)
    differences, drift = Differences(estate), estate.drift(stages.roots)
    cells = {}
    for label in stages.roots:
        own, known = stages.stages_of(label), estate.known(label)
        in_force = [address for address, hold in known.holds.items() if hold.rollback.holds]
        holds = Counter(map(Ownership(own, in_force).owner, in_force))
        edits = list(map(clean, differences.edits(label)))
        for stage in own:
            found = drift.get(label, {}).get(stage.bare_name)
            held = holds[stage.name] + (holds[None] if stage is own[-1] else 0)
            cells[stage.name] = _cell(stage, known, held, edits, found, store)
    waves = [selected for wave in stages.waves if (selected := [name for name in wave if name in stages.environments])]
    return EstateView(waves, [cells[stage.name] for stage in stages.stages], departed.listed(estate, stages))


def _cell(stage: Stage, known: Known, holds: int, edits: list[str], drift: Drift | None, store: Store) -> Cell:
    last = known.status.stages.get(stage.bare_name) if known.status else None
    if drift and last and last.outcome not in BROKEN and last.at > drift.at:  # What it found may be gone.
        drift = None
    found = (drift.resources, drift.at) if drift else (None, None)
    if known.status is None or last is None:
        return Cell(stage.name, stage.environment, stage.root, drift=found[0], drift_at=found[1])
    outcome = last.outcome
    if outcome == "applying" and not store.job(known.status.job).control.is_alive():
        outcome = "interrupted"
    return Cell(
        stage.name,
        stage.environment,
        stage.root,
        outcome,
        last.commit,
        last.at,
        last.run,
        clean(last.user),
        holds,
        edits,
        *found,
    )

"""The list of stages and their resources, grouped by module."""

from collections import Counter
from collections.abc import Callable, Container

from tfstages.model.events import BUSY
from tfstages.model.text import count, duration, listing
from tfstages.render.board import Board, Row, StageRow
from tfstages.render.estimates import Estimates
from tfstages.render.graph import MANY
from tfstages.render.graph_status import STOPPED, GraphStatus
from tfstages.render.outline import Item, Outline, module_of
from tfstages.render.summary import elapsed
from tfstages.ui.spans import Spans, fit, highlighted, joined, shorten, width_of
from tfstages.ui.style import TONES, look
from tfstages.ui.widgets.pane import Chooser

NO_STAGE = "in no stage"
NOTABLE = ("failed", "not restored", "running")
# The columns depend on the pane's width alone, so that nothing shifts as a run goes on.
_ACTION, _STATUS, _TIME, _NOTE, _WIDEST_NAME = 8, 12, 6, 10, 72


class ResourceList(Chooser):
    """A pane that lists stages, modules and resources, and can be folded and filtered."""

    def __init__(self, now: Callable[[], float]) -> None:
        super().__init__("resources")
        self._now = now
        self._items: list[Item] = []
        self._folded: set[Item] = set()
        self._listed: set[str] = set()  # the stages that have been folded once already, for being among many
        self.estimates = Estimates()
        self.filter = ""
        self.matches_values = False  # the filter matched no address or status, and so was tried on the values
        self.values_as_text: Callable[[Row], str] = lambda row: ""
        self.is_reading = False  # those values
        self.moved_by_hand = False
        self.rebuild(Board())

    @property
    def selection(self) -> Item | None:
        """The item under the cursor, or None if the list is empty."""
        return self._items[self.cursor] if self._items else None

    @property
    def lists_stages_only(self) -> bool:
        """Whether there is a graph of so many stages that each starts folded."""
        return self._board.is_graph and len(self._board.graph.stages_in) > MANY

    def row(self, item: Item | None) -> Row | None:
        """Return the board's row for an item, if the item is a resource."""
        return self._board.rows.get((item.root, item.address)) if item else None

    def rebuild(self, board: Board) -> None:
        """List this board from scratch. Call it when stages or resources may have been added or removed."""
        self._board, self.outline, self.graph_status = board, Outline(board), GraphStatus(board)
        if self.lists_stages_only:
            self._folded |= {Item("stage", name) for name in board.stages.keys() - self._listed}
            self._listed.update(board.stages)
        self.drifted = sum(len(review.changes) for review in board.previews if review.is_drift)
        self.recount()
        self.relist()

    def recount(self) -> None:
        """Count the resources by status again."""
        self.counts = Counter(row.status for row in self._board.rows.values())

    def relist(self) -> None:
        """Apply the filter and folds again. If the selection is hidden, select the nearest heading above it."""
        selected = self.selection
        self._items = self.outline.items(self.filter, self._folded, self._matching_stages())
        self.matches_values = bool(self.filter) and not self._items
        if self.matches_values:
            self._items = self.outline.items(self.filter, text_of=self.values_as_text)
        for item in (selected, *reversed(selected.parents)) if selected else ():
            if item in self._items:
                self.cursor = self._items.index(item)
                return
        self.cursor = 0

    def _matching_stages(self) -> set[str | None]:
        """Return the stages of a graph whose own line has every word of the filter."""
        words, graph_status = self.filter.lower().split(), self.graph_status
        names = self._board.stages if words and self._board.is_graph else ()
        texts = {
            name: f"{name} {graph_status.status(name)} {graph_status.kind(name)} {graph_status.reason(name)}"
            for name in names
        }
        return {name for name, text in texts.items() if all(word in text.lower() for word in words)}

    def set_filter(self, words: str) -> None:
        """Show only the resources that match every word, and put the cursor on one."""
        self.filter = words.strip()
        self.relist()
        if self.filter and self._items and not self.row(self.selection):
            stages = self._matching_stages()
            self.cursor = next(
                n for n, item in enumerate(self._items) if item.kind == "resource" or item.stage in stages
            )

    def select(self, item: Item) -> None:
        """Put the cursor on an item, opening the folds and clearing the filter if it is hidden."""
        if item not in self._items:
            self.filter = ""
            self._folded -= set(item.parents)
            self.relist()
        if item in self._items:
            self.cursor = self._items.index(item)

    def select_next(self, wanted: Callable[[Row], bool], *, from_top: bool = False) -> bool:
        """Select the next resource that `wanted` accepts, wrapping around. Return whether there is one."""
        groups, here = self.outline.groups.items(), None if from_top else self.selection
        first, passed = None, here is None
        for heading, members in groups:
            passed = passed or heading == here
            for item, row in members:
                if wanted(row):
                    first = first or item
                    if passed:
                        self.select(item)
                        return True
                passed = passed or item == here
        if first:
            self.select(first)
        return first is not None

    def next_stage(self, statuses: Container[str]) -> str | None:
        """Return the next stage with one of these statuses, wrapping around."""
        names, here = list(self._board.stages), self.selection.stage if self.selection else None
        start = names.index(here) + 1 if here in names else 0
        return next(
            (name for name in names[start:] + names[:start] if self.graph_status.status(name) in statuses), None
        )

    def next_notable_stage(self) -> str | None:
        """Return the next stage of a graph that has stopped or is at work."""
        return self.next_stage((*STOPPED, *BUSY)) if self._board.is_graph else None

    def select_stage(self, name: str) -> None:
        """Put the cursor on a stage's failed resource if it has one, and otherwise on the stage."""
        if not self.select_next(lambda row: row.stage == name and row.status == "failed", from_top=True):
            self.select(Item("stage", name))

    def length(self) -> int:
        """Return the number of items that the filter and folds leave."""
        return len(self._items)

    def move(self, lines: int) -> None:
        """Move the cursor, and note that the user did, which stops it from following running resources."""
        self.moved_by_hand = True
        super().move(lines)

    def sideways(self, step: int) -> None:
        """Fold (-1) or unfold (1) the selection. On a resource, fold its module or stage."""
        if item := self.selection:
            if step > 0:
                self._folded.discard(item)
            else:
                self._folded.add(item.parents[-1] if item.kind == "resource" else item)
            self.relist()

    def toggle(self) -> None:
        """Unfold the selection if it is folded, and otherwise fold it."""
        self.sideways(1 if self.selection in self._folded else -1)

    def heading(self) -> Spans:
        """Return the title, with the filter if there is one."""
        return [
            ("Stages" if self._board.is_graph else "Resources", ""),
            *([(f" matching {self.filter}", "yellow")] if self.filter else []),
            *([(" in a value", "yellow")] if self.matches_values and self._items else []),
        ]

    def remark(self) -> Spans:
        """Return the counts of failed and running resources, and the total. In a graph, those of stages."""
        if self._board.is_graph:
            return self._stage_counts()
        parts = [[(f"{self.counts[status]} {status}", look(status)[1])] for status in NOTABLE if self.counts[status]]
        parts += [[(f"{self.drifted} drifted", "yellow")]] if self.drifted else []
        return joined([*parts, [(f"{len(self._board.rows)} in all", "dim")]], (" · ", "dim"))

    def _stage_counts(self) -> Spans:
        parts = [[(f"{number} {kind}", look(kind)[1])] for kind, number in self.graph_status.counts()]
        room = self.size.width - width_of(self.heading()) - 8
        while width_of(line := joined(parts, (" · ", "dim"))) > room and parts:
            parts.pop()
        return line

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return the visible lines, or a note that nothing matches the filter."""
        note = "Nothing matches the filter" + (" so far. Reading the state's values…" if self.is_reading else ".")
        return super().lines(width, height) or [[(note if self.filter else "", "dim")]]

    def line(self, number: int, width: int) -> Spans:
        """Return the line of one stage, module or resource, highlighted if it is under the cursor."""
        item = self._items[number]
        name_width = max(14, min(width - _ACTION - _STATUS - _TIME - _NOTE - 2, _WIDEST_NAME))
        if row := self.row(item):
            line = self._resource(row, name_width)
        elif stage := self._board.stages.get(item.stage or "") if item.kind == "stage" else None:
            line = (self._stage_in_graph if self._board.is_graph else self._stage)(item, stage, name_width)
        elif item.kind == "module":
            line = [("  ▸ " if item in self._folded else "  ▾ ", "dim"), (shorten(item.address, width - 4), "")]
            line += self._hidden(item)
        else:
            line = [("  ", ""), (NO_STAGE, "bold"), *self._hidden(item)]
        if number != self.cursor:
            return line
        return highlighted(fit(line, width), "reverse" if self.active else "underline")

    def _hidden(self, item: Item) -> Spans:
        if item not in self._folded or self.filter:
            return []
        statuses = Counter(row.status for row in self.outline.under(item))
        if self._board.is_graph and not statuses:  # Its root may not have been read yet.
            return []
        notable = [(f", {statuses[status]} {status}", look(status)[1]) for status in NOTABLE if statuses[status]]
        return [(f"  … {count(statuses.total(), 'resource')}", "dim"), *notable]

    def _progress(self, item: Row | StageRow) -> Spans:
        waits = self._board.review is not None and item.ended is None and not self._board.is_graph
        seconds = None if waits else elapsed(item, self._now())
        status = self.graph_status.status(item.name) if isinstance(item, StageRow) else item.status
        word = {"may exist outside state": "may exist", "cannot be undone": "not undone"}.get(status, status)
        return [
            (f"{word:<{_STATUS}}", look(status)[1]),
            (f"{'' if seconds is None else duration(seconds):>{_TIME}} ", ""),
        ]

    def _stage(self, item: Item, stage: StageRow, name_width: int) -> Spans:
        glyph, style = look(self.graph_status.status(stage.name))
        about = self._hidden(item) or [(f"  {stage.description}".rstrip(), "dim")]
        name = fit([(f"{glyph} ", style), (stage.name, "bold"), *about], name_width + _ACTION)
        return [*name, (" ", ""), *self._progress(stage), (stage.note, "dim")]

    def _stage_in_graph(self, item: Item, stage: StageRow, name_width: int) -> Spans:
        """Return a stage's line, which says what keeps it waiting, or else what it needs."""
        glyph, style = look(self.graph_status.status(stage.name))
        needs, is_waiting = self._board.graph.needs.get(stage.name), stage.status == "waiting"
        if reason := self.graph_status.reason(stage.name) or (f"waits {stage.note}" if is_waiting else ""):
            about = [(f"  {reason}", style)]
        else:
            about = [(f"  ← {listing(needs, 3)}", "dim")] if needs else []
            about += self._hidden(item) if item in self._folded else [(f"  {stage.description}".rstrip(), "dim")]
        name = fit([(f"{glyph} ", style), (stage.name, "bold"), *about], name_width + _ACTION)
        note = (
            ("may change", "yellow")
            if stage.name in self._board.rests_on
            else ("" if is_waiting else stage.note, "dim")
        )
        return [*name, (" ", ""), *self._progress(stage), note]

    def _resource(self, row: Row, name_width: int) -> Spans:
        glyph, style = look(row.status)
        module = module_of(row.address)
        lead = f"{'    ' if module else '  '}{glyph} "
        name = shorten(row.address[len(module) :].lstrip("."), name_width - len(lead))
        return [
            *fit([(lead, style), (name, "red" if row.status == "failed" else "")], name_width),
            (f" {row.action or '':<{_ACTION}}", TONES[row.action or "plain"]),
            *self._progress(row),
            self._note(row),
        ]

    def _note(self, row: Row) -> tuple[str, str]:
        if row.status == "running" and (usual := self.estimates.resource(row.root, row.address, row.action or "")):
            return (f"of ~{duration(usual + 0.5)}" if usual >= 1 else ""), "dim"
        if row.tainted:
            return "tainted", "bold magenta"
        if row.drifted:
            return "drifted", "bold yellow"
        was_made = row.status == "done" and row.action in ("create", "update", "replace") and self._board.end
        return ("gone since" if was_made and not row.in_state else ""), "yellow"

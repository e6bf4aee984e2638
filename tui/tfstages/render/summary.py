"""A board as a status, a line of history or a report."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from tfstages.model import events
from tfstages.model.address import sort_key
from tfstages.model.destinations import Destination
from tfstages.model.errors import Exit
from tfstages.model.run import NetChange
from tfstages.model.text import count, duration, labelled, listing, named
from tfstages.render import held_back
from tfstages.render.attempts import Attempts, diffs
from tfstages.render.board import Board, Row, StageRow
from tfstages.render.graph import MANY
from tfstages.render.graph_status import GraphStatus, queue_remark, time_left, wait_text
from tfstages.render.lines import tagged
from tfstages.render.present import (
    Line,
    fenced,
    headline,
    policy_lines,
    problem_lines,
    result_lines,
    rolled_back,
)

_ENDINGS: dict[int, str] = {Exit.FAILED: "failed", Exit.CANCELLED: "cancelled"}
INTERRUPTED = "The runner is gone without having finished. Run `tfstages recover`."


def clock(at: float) -> str:
    """Returns a moment as local date and time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def outcome(board: Board, live: bool) -> str:
    """Returns how the run stands, in a word or two. `live` says whether its runner is running."""
    if board.job is None:
        return "never run"
    if board.unfinished and live:
        return "cancelling" if board.cancelling else "waiting for review" if board.review else "running"
    if board.is_interrupted(live):
        return "interrupted"
    run = board.run
    end = run.last_end if run else board.end
    if end is None or end.interrupted:
        return "interrupted"
    if run and run.is_undone and not board.damage:
        return "rolled back"
    if run and any(net.is_undone for net in run.changes.values()):
        return "partly rolled back"
    if run and run.completed:
        return "completed" if run.changed_something else "no changes"
    if end.code == Exit.REFUSED and run and run.failed_stages and board.broken:
        return board.broken[0].status
    if end.code != Exit.DONE:
        return _ENDINGS.get(end.code, "refused")
    if run and run.returns_to and not run.changed_something:
        return "no changes"
    return "incomplete" if run else "not applied"


def where(connection: events.Connected) -> str:
    """Returns a root's folder, backend, workspace and engine on one line."""
    engine = f"{connection.engine} {connection.version}"
    return f"{connection.dir} · backend {connection.backend} · workspace {connection.workspace} · {engine}"


def places(board: Board) -> list[str]:
    """Returns where each root is or, for a graph of many, one line on them all. Then what they are connected to."""
    found = board.connections.values()
    roots = [where_all(board)] if board.is_graph and len(found) > MANY else list(map(where, found))
    return roots + connected_to(board)


def destinations(board: Board, root: str | None = None) -> list[Destination]:
    """Returns what one root's providers are connected to, or those of all roots, each once."""
    own = (found for label, found in board.destinations.items() if root in (None, label))
    return list(dict.fromkeys(one for found in own for one in found))


def connected_to(board: Board, root: str | None = None) -> list[str]:
    """Returns one line on the `destinations`, or none if none is known."""
    names = list(map(str, destinations(board, root)))
    return [f"Connected to {listing(names, 6)}"] if names else []


def still_broken(board: Board) -> str:
    """Returns a sentence on the stages that an earlier job left broken, if the latest job's ending is about others."""
    if board.end is None or board.end.code in _ENDINGS or not board.broken or not board.failure:
        return ""
    return f"Still {board.broken[0].status}: {named('stage', [stage.name for stage in board.broken], 3)}."


def where_all(board: Board) -> str:
    """Returns the backends, workspaces and engines of all the roots on one line."""
    found = board.connections.values()
    backends = listing((one.backend.partition(" ")[0] for one in found), 3)
    workspaces = listing((one.workspace for one in found), 3)
    engines = listing(f"{one.engine} {one.version}" for one in found)
    return f"{count(len(found), 'root')} · backend {backends} · workspace {workspaces} · {engines}"


def errors_of(board: Board, problems: Iterable[events.Problem]) -> Iterator[Line]:
    """Yields the lines of some errors. In a graph, each names its stage."""
    for problem in problems:
        yield from tagged(board.tag_of(problem.root, problem.stage), problem_lines(problem))


def elapsed(item: Row | StageRow, now: float) -> float | None:
    """Returns the seconds that a resource or stage has taken, or None if it has not started."""
    paused = item.paused if isinstance(item, StageRow) else None
    return None if item.started is None else round((item.ended or paused or now) - item.started, 1)


def _now(board: Board, live: bool) -> float:
    """Returns the time to measure against: the present, or the last event's once the job is over."""
    return time.time() if live else board.last_at


def _sorted_rows(board: Board) -> list[Row]:
    """Returns the resources by stage and address."""
    order: dict[str | None, int] = {name: index for index, name in enumerate(board.stages)}
    return sorted(board.rows.values(), key=lambda row: (order.get(row.stage, len(order)), sort_key(row.address)))


def heading(board: Board, live: bool) -> dict[str, Any]:
    """Returns the facts that `history --json` prints for a run, or for a live job that is no part of one."""
    run = board.joined_run if live and board.unfinished else board.run
    first = run.first_job if run else board.job
    busy = run.busy_seconds if run else 0.0
    if board.job and board.unfinished:
        busy += _now(board, live) - board.job.at
    return {
        "run": run.number if run else None,
        "outcome": outcome(board, live),
        "command": first.command if first else None,
        "to_run": run.returns_to if run else None,
        "user": first.user if first else None,
        "host": first.host if first else None,
        "started": first.at if first else None,
        "seconds": round(busy, 1),
        "commit": run.commit if run else None,
        "changed": len(run.changes) if run else 0,
        "id": run.id if run else None,
        "environments": list(
            dict.fromkeys(one.environment for one in (first.stages if first else ()) if one.environment)
        ),
        "unknown": sorted({event.kind for event in board.unknown}),
        "damaged": list(map(str, board.damage)),
    }


def document(board: Board, live: bool) -> dict[str, Any]:
    """Returns what `status --json` and `report --json` print."""
    now, changes = _now(board, live), board.run.changes if board.run else {}
    held = GraphStatus(board).held
    plain: dict[str, Any] = msgspec.to_builtins(
        heading(board, live)
        | {
            "live": live,
            "exit_code": board.end.code if board.end else None,
            "message": board.end.message if board.end else None,
            "roots": [
                msgspec.to_builtins(connection) | {"destinations": board.destinations.get(root, [])}
                for root, connection in board.connections.items()
            ],
            "stages": [
                {"name": stage.name, "status": stage.status, "note": stage.note, "seconds": elapsed(stage, now)}
                | {"deployed": bool(board.deployed[stage.name])}
                | (_place_in_graph(board, stage.name, held) if board.is_graph else {})
                for stage in board.stages.values()
            ],
            "resources": [
                msgspec.structs.asdict(row)
                | {
                    "seconds": elapsed(row, now),
                    "change": net.kind if (net := changes.get((row.root, row.address))) else None,
                }
                for row in _sorted_rows(board)
            ],
            "review": board.review if live else None,
            "policy": [
                {"review": title} | msgspec.structs.asdict(result) for title, found in board.policy for result in found
            ],
            "errors": board.problems,
            "watches": [{"stage": name, "until": wait.until} for name, wait in board.watches.items() if live],
            "passed_over": board.passed_over,
            "troubles": board.faults,
            "held_back": board.left_pending,
            "holds": [
                {"root": root, "address": address, "rollback": one.id, "user": one.user, "at": one.at}
                for root, holds in board.holds.items()
                for address, one in holds.items()
            ],
        }
    )
    return plain


def _place_in_graph(board: Board, stage: str, held: dict[str, list[str]]) -> dict[str, Any]:
    graph = board.graph
    return {"root": graph.root_of(stage), "needs": graph.needs.get(stage, ()), "held_up_by": held.get(stage, ())}


def _worded(facts: dict[str, Any]) -> str:
    """Returns a run's outcome for a person. A return to another run says which, where a narrow screen shows it."""
    is_back = facts["to_run"] and facts["outcome"] == "completed"
    return f"back at run {facts['to_run']}" if is_back else str(facts["outcome"])


def history_line(board: Board, live: bool) -> str:
    """Returns a run's line in `history`."""
    facts = heading(board, live)
    command = f"rollback --to-run {facts['to_run']}" if facts["to_run"] else facts["command"]
    return (
        f"{facts['run']:>3}  {clock(facts['started'])[:-3]}  {facts['user']:<10.10} {(facts['commit'] or '-')[:7]:<7}  "
        f"{_worded(facts):<18} {duration(facts['seconds']):>6} {facts['changed']:>4} changed"
        + (f"  [{listing(facts['environments'], 4)}]" if facts["environments"] else "")
        + (f"  ({command})" if facts["command"] not in ("apply", "retry") else "")
        + (f"  (unknown to this release: {listing(facts['unknown'])})" if facts["unknown"] else "")
        + ("  (its journal is damaged)" if facts["damaged"] else "")
    )


def status_lines(board: Board, live: bool, *, is_brief: bool = False) -> Iterator[Line]:
    """Returns what `status` prints of a run. A brief one leaves the quiet stages to the table of the estate."""
    for trouble in board.faults:
        yield from (Line(text, "error") for text in trouble.text.splitlines())
    facts, now = heading(board, live), _now(board, live)
    yield from (Line(text, "error") for text in facts["damaged"])
    shown = [where_all(board), *connected_to(board)] if is_brief and len(board.connections) > 1 else places(board)
    yield from (Line(place, "quiet") for place in shown)
    subject = board.job.command.capitalize() if live and board.job else "Status"
    name = f"Run {facts['run']}" if facts["run"] else subject
    by = f" ({facts['user']}@{facts['host']}, since {clock(facts['started'])})" if facts["user"] else ""
    yield Line(f"{name}: {_worded(facts)}{by}", "heading")
    width, graph_status = max(map(len, board.stages), default=0), GraphStatus(board)
    for stage in (stage for stage in board.stages.values() if not (is_brief and stage.status in ("done", "pending"))):
        seconds = elapsed(stage, now)
        reason = graph_status.reason(stage.name) if live or stage.name in graph_status.held else ""
        details = " ".join(filter(None, (reason or stage.note, "" if seconds is None else f"({duration(seconds)})")))
        yield Line(f"  {stage.name:<{width}}  {board.shown_status(stage):<11} {details}".rstrip())
    for row in _sorted_rows(board):
        if row.tainted or row.status in ("running", "failed", "not restored"):
            words = ([row.status] if row.status != "in state" else []) + (["tainted"] if row.tainted else [])
            yield Line(f"  {labelled(row.root, row.address)}: {', '.join(words)}", "warning")
    for root, holds in board.holds.items():
        for address, rollback in holds.items():
            yield Line(f"  {labelled(root, address)}: its change is held, {rolled_back(rollback)}", "warning")
    yield from held_back.lines(board.left_pending)
    yield from errors_of(board, board.problems)
    if live:
        yield from (Line(time_left(wait, now) + wait_text(board, wait), "warning") for wait in board.waits.values())
    if live and board.review:
        yield Line(f"{headline(board.review)}. Open `tfstages` where it was started, to answer.", "warning")
        yield from [Line(remark, "warning")] if (remark := queue_remark(board)) else []
    elif board.end:
        if board.failure and still_broken(board):
            yield Line(board.failure.message, "error")
            yield Line(f"The last {board.job.command if board.job else 'command'}: {board.end.message}")
        else:
            yield Line(board.end.message)
    elif facts["outcome"] == "interrupted":
        yield Line(INTERRUPTED, "error")


def _code(text: str) -> str:
    """Returns text as inline code that neither a table cell's `|` nor its own backticks can break out of."""
    fence = "`" * (max(map(len, "".join(c if c == "`" else " " for c in text).split()), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{' '.join(text.splitlines()).replace('|', chr(92) + '|')}{padding}{fence}" if text else ""


def _block(lines: Iterator[Line]) -> list[str]:
    return ["", *(f"    {part}" for line in lines for part in line.text.splitlines()), ""]


def markdown(journal: list[events.Event], live: bool) -> str:
    """Returns a run's report. Errors and rollbacks come from the whole journal, mended ones included."""
    board, attempts = Board(journal), Attempts(journal)
    facts, now, changes = heading(board, live), _now(board, live), board.run.changes if board.run else {}
    lines = [f"# tfstages run {facts['run']}: {_worded(facts)}", ""]
    lines += [f"- Where: {_code(where(connection))}" for connection in board.connections.values()]
    lines += [f"- Connected to: {_code(str(one))}" for one in destinations(board)]
    lines += [
        f"- Started: {clock(facts['started'])} {time.strftime('%Z')}, by {_code(facts['user'] + '@' + facts['host'])}",
        f"- Took: {duration(facts['seconds'])}",
        f"- Commit: {facts['commit'] or 'none'}",
        *(f"- {text}" for text in facts["damaged"]),
        "",
        "## Stages",
        "",
        "| stage | status | time |",
        "| --- | --- | --- |",
    ]
    held = GraphStatus(board).held
    for stage in board.stages.values():
        state = (
            f"held up by {listing(map(_code, held[stage.name]))}" if stage.name in held else board.shown_status(stage)
        )
        lines.append(f"| {_code(stage.name)} | {state} | {_time(elapsed(stage, now))} |")
    if rows := [row for row in _sorted_rows(board) if (row.root, row.address) in changes or row.status == "failed"]:
        lines += ["", f"## Changes ({count(len(rows), 'resource')})", ""]
        lines += ["| resource | stage | the run | now | time |", "| --- | --- | --- | --- | --- |"]
        for row in rows:
            net = changes.get((row.root, row.address))
            status = row.status + (", tainted" if row.tainted else "")
            name = _code(labelled(row.root, row.address))
            took = _time(attempts.seconds.get((row.root, row.address)))
            lines.append(f"| {name} | {_code(row.stage or '')} | {_what_was_done(net)} | {status} | {took} |")
        listed = {(row.root, row.address) for row in rows}
        lines += diffs(change for change in attempts.applied if (change.root, change.address) in listed)
    if board.left_pending:
        lines += ["", "## Held back", *_block(held_back.lines(board.left_pending))]
    if board.policy:
        lines += ["", "## Policy"]
        for title, found in board.policy:
            lines += ["", *fenced([title, *(line.text for line in policy_lines(found))])]
    if problems := [event for event in journal if isinstance(event, events.Problem)]:
        lines += ["", "## Errors", *_block(errors_of(board, problems))]
    if results := [result for event in journal if isinstance(event, events.Undone) for result in event.results]:
        lines += ["", "## Rollbacks", *_block(result_lines(results)), *diffs(attempts.undone)]
    lines += ["", "## Commands", *_block(_command_lines(journal, names_reviews=board.is_graph))]
    return "\n".join(lines).replace("\n\n\n", "\n\n")


def _what_was_done(net: NetChange | None) -> str:
    if net is None or net.is_unseen:
        return "failed"
    return {"lost": "failed to create", "nothing": "created"}.get(net.kind, net.kind)


def _time(seconds: float | None) -> str:
    return "" if seconds is None else duration(seconds)


def _command_lines(journal: list[events.Event], *, names_reviews: bool) -> Iterator[Line]:
    titles: dict[int, str] = {}
    for event in journal:
        if isinstance(event, events.JobStarted):
            words = [
                event.command,
                *(["--taint"] if event.request.get("taint") else []),
                *([f"--to-run {event.request.get('to_run')}"] if event.request.get("to_run") else []),
                *event.request.get("addresses", ()),
            ]
            yield Line(f"{clock(event.at)} {event.user}: {' '.join(words)}")
        elif isinstance(event, events.ReviewOpened) and names_reviews:
            titles[event.review.id] = f"{event.review.title}: "
        elif isinstance(event, events.ReviewClosed) and event.by != "an earlier review":
            yield Line(f"  {titles.get(event.review, '')}review {event.verdict}{f' by {event.by}' if event.by else ''}")
        elif isinstance(event, events.JobEnded):
            yield Line(f"  exit {event.code}: {event.message}")

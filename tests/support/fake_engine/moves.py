"""Moves the objects in a state to their new addresses, before anything is planned."""

from support.fake_engine import errors
from support.fake_engine.addresses import Key, is_targeted
from support.fake_engine.errors import Problem, unsupported


def apply_moves(configuration, state, targets):
    """Changes `state`, and returns each moved object's old key by its new one."""
    moves = [*configuration.moves, *_implied(configuration)]
    previous = {}
    for old in list(state.objects):
        new = _destination(old, moves)
        if new != old and new not in state.objects:
            state.objects[new] = state.objects.pop(old)
            previous[new] = old
    if excluded := {key.block for move in previous.items() for key in move if not is_targeted(key, targets)}:
        raise errors.moves_are_excluded(excluded)
    return previous


def check_sources_are_gone(configuration, declared):
    """Raises Problem if a `moved` block leads away from one of the `declared` instances."""
    for source, destination in configuration.moves:
        if any(_step(key, source, destination) for key in declared):
            detail = f"This statement declares a move from {source.address}, but that is still declared."
            raise Problem("Moved object still exists", detail)


def _implied(configuration):
    """Yields the moves that adding or removing `count` implies."""
    named = {key.block for move in configuration.moves for key in move}
    for block, resource in configuration.resources.items():
        if block not in named and "for_each" not in resource.attributes:
            yield (Key(block), Key(block, 0)) if "count" in resource.attributes else (Key(block, 0), Key(block))


def _step(key, source, destination):
    if source.index is None and destination.index is None:
        moved = key._replace(block=destination.block + key.block.removeprefix(source.block))
        return moved if source.has_block(key.block) else None
    return destination._replace(deposed=key.deposed) if key[:2] == source[:2] else None


def _destination(key, moves):
    for _ in range(len(moves) + 1):
        following = next(filter(None, (_step(key, *move) for move in moves)), None)
        if following is None:
            return key
        key = following
    raise unsupported("a cycle of moved blocks")

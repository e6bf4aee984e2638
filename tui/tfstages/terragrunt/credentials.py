"""Keeps the generated credentials of providers and backends out of snapshots. A checkout is given today's."""

import contextlib
import re
from collections.abc import Iterator, Mapping

from tfstages.hcl import parse
from tfstages.hcl.syntax import Attribute, Block, Literal, Unreadable
from tfstages.model.secrets import is_credential, without_password

_TODAYS = b'"(tfstages takes today\'s)"'
_MAY_HAVE_ANY = re.compile(rb"\b(?:provider|backend)\b")
_Path = tuple[str, ...]


def _credentials(content: bytes) -> dict[_Path, Attribute]:
    """Returns the credentials that are written out in a file's provider and backend blocks."""

    def inside(block: Block, path: _Path) -> Iterator[tuple[_Path, Attribute]]:
        for name, given in block.attributes.items():
            text = given.span.text
            has_password = without_password(text) != text or text.encode() == _TODAYS
            is_secret = has_password or is_credential(name) or name.startswith("client_")
            if is_secret and isinstance(given.expression, Literal):
                yield (*path, name), given
        for inner in block.blocks:
            yield from inside(inner, (*path, inner.type))

    if not _MAY_HAVE_ANY.search(content):
        return {}
    with contextlib.suppress(Unreadable):
        file = parse.configuration(content, "generated.tf")
        backends = (backend for block in file.nested("terraform") for backend in block.nested("backend"))
        aliased = ((block, block.attributes.get("alias")) for block in (*file.nested("provider"), *backends))
        return dict(
            one for block, alias in aliased for one in inside(block, (*block.labels, alias.span.text if alias else ""))
        )
    return {}


def _replaced(content: bytes, found: Mapping[_Path, Attribute], values: Mapping[_Path, bytes]) -> bytes:
    for path in sorted(values, key=lambda path: -found[path].span.start):
        content = content[: found[path].span.start] + values[path] + content[found[path].span.end :]
    return content


def left_out(content: bytes) -> bytes:
    """Returns a configuration file with a placeholder for each credential."""
    found = _credentials(content)
    return _replaced(content, found, dict.fromkeys(found, _TODAYS))


def are_left_out(content: bytes) -> bool:
    """Whether a file has such a placeholder."""
    return _TODAYS in content


def put_in(content: bytes, today: bytes) -> bytes:
    """Returns a stored file with the credentials of today's. One that today's lacks is left to the provider."""
    found, known = _credentials(content), _credentials(today)
    wanted = (path for path, given in found.items() if given.span.text.encode() == _TODAYS)
    return _replaced(
        content, found, {path: known[path].span.text.encode() if path in known else b"null" for path in wanted}
    )

"""Root modules with the records that earlier releases wrote in them. These files are never made again."""

import base64
import json
from pathlib import Path

RECORDED = Path(__file__).parents[1] / "e2e" / "recorded"


def unpack(name, root):
    for path, content in json.loads((RECORDED / f"{name}.json").read_text()).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else base64.b64decode(content["base64"]))

"""Whether this host ends a user's processes when they log out, which no detaching survives."""

import re
from pathlib import Path

from tfstages.local.job_control import user_name

WARNING = (
    "This host kills your processes when you log out (KillUserProcesses in logind.conf), so a dropped connection "
    "would kill this run. Run `loginctl enable-linger`, then start tfstages with `systemd-run --user --scope`."
)
_FOLDERS = ("usr/lib/systemd", "run/systemd", "etc/systemd")


def kills_at_logout(system: Path = Path("/")) -> bool:
    """Whether systemd-logind will kill this process when its user logs out."""
    groups = system / "proc/self/cgroup"
    if not groups.exists() or not re.search(r"/session-[^/]+\.scope", groups.read_text()):
        return False
    main = [system / folder / "logind.conf" for folder in _FOLDERS]
    drop_ins = {file.name: file for folder in _FOLDERS for file in (system / folder / "logind.conf.d").glob("*.conf")}
    settings = {"KillExcludeUsers": "root"}
    for file in [file for file in main if file.is_file()][-1:] + [drop_ins[name] for name in sorted(drop_ins)]:
        settings |= dict(re.findall(r"(?m)^\s*(Kill\w+)\s*=[ \t]*(.*?)\s*$", file.read_text(errors="replace")))
    if user_name() in settings["KillExcludeUsers"].split():
        return False
    if only := settings.get("KillOnlyUsers"):
        return user_name() in only.split()
    return settings.get("KillUserProcesses", "no").lower() in ("yes", "true", "on", "1")

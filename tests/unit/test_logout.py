import pytest

from support.modules import write
from tfstages.runner.job import logout

MAIN, VENDOR = "etc/systemd/logind.conf", "usr/lib/systemd/logind.conf"
KILLS, SPARES = "[Login]\nKillUserProcesses = yes\n", "KillUserProcesses=no\n"
IN_A_LOGIN = {"proc/self/cgroup": "0::/user.slice/user-1000.slice/session-4.scope\n"}


@pytest.mark.parametrize(
    ("user", "files", "kills"),
    [
        ("ops", {}, False),
        ("ops", {MAIN: KILLS}, True),
        ("ops", {MAIN: "#KillUserProcesses=yes\n"}, False),
        ("ops", {VENDOR: KILLS, MAIN: "[Login]\n"}, False),
        ("ops", {MAIN: KILLS, f"{VENDOR}.d/a.conf": SPARES}, False),
        ("ops", {f"{VENDOR}.d/a.conf": SPARES, f"{MAIN}.d/a.conf": KILLS}, True),
        ("ops", {f"{VENDOR}.d/b.conf": SPARES, f"{MAIN}.d/a.conf": KILLS}, False),
        ("ops", {MAIN: KILLS + "KillExcludeUsers=ci ops\n"}, False),
        ("ops", {MAIN: KILLS + "KillOnlyUsers=ci\n"}, False),
        ("ops", {MAIN: SPARES + "KillOnlyUsers=ops\n"}, True),
        ("ops", {MAIN: KILLS, "proc/self/cgroup": "0::/user.slice/user@1000.service/run-1.scope\n"}, False),
        ("root", {MAIN: KILLS}, False),
        ("root", {MAIN: KILLS + "KillExcludeUsers=\n"}, True),
    ],
)
def test_whether_logging_out_kills_a_run(tmp_path, monkeypatch, user, files, kills):
    monkeypatch.setattr(logout, "user_name", lambda: user)
    write(tmp_path, IN_A_LOGIN | files)
    assert logout.kills_at_logout(tmp_path) == kills


def test_a_host_without_control_groups_does_not(tmp_path):
    write(tmp_path, {MAIN: KILLS})
    assert not logout.kills_at_logout(tmp_path)

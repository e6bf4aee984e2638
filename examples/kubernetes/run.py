"""Runs tfstages on this example, with everything from conda-forge, in a network namespace of its own.

python examples/kubernetes/run.py [ARGUMENTS FOR TFSTAGES]
python examples/kubernetes/run.py kubectl [ARGUMENTS]
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

from tfstages.model.errors import Failed
from tfstages.terraform import conda

EXAMPLE = Path(__file__).resolve().parent
PROGRAMS = ("terraform=1.15", "opentofu=1.11", "etcd", "kubernetes-server", "kubernetes-client")
PROVIDERS = ("helm", "kubernetes", "local", "random", "tls")
INSIDE = "--inside-new-namespace"


def install(spec: str) -> Path:
    if not conda.is_installed(spec):
        print(f"Installing {spec} from conda-forge", file=sys.stderr)
    return conda.install(spec)


def write_provider_mirror(home: Path) -> Path:
    """Returns a CLI configuration that makes either engine take the providers from disk."""
    mirror = home / "providers"
    for provider in PROVIDERS:
        plugins = install(f"terraform-provider-{provider}") / "plugins" / "registry.terraform.io"
        for file in filter(Path.is_file, plugins.rglob("*")):
            for host in ("registry.terraform.io", "registry.opentofu.org"):
                link = mirror / host / file.relative_to(plugins)
                if not link.is_symlink():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(file)
    configuration = home / "cli.tfrc"
    configuration.write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
    return configuration


def environment() -> dict[str, str]:
    """Without the user's own kubeconfig, helm settings or engine settings."""
    home = EXAMPLE / ".home"
    folders = [install(spec) / "bin" for spec in PROGRAMS]
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("TF_VAR_") or not name.startswith(("KUBE", "HELM", "XDG_", "TF_"))
    }
    return kept | {
        "HOME": str(home),
        "PATH": os.pathsep.join(map(str, [*folders, *os.get_exec_path()])),
        "TF_CLI_CONFIG_FILE": str(write_provider_mirror(home)),
        "CHECKPOINT_DISABLE": "1",
    }


def namespace_command() -> list[str]:
    """Joins the running cluster's namespace, or makes a new one. A namespace ends with its last process."""
    try:
        pid = int((EXAMPLE / ".cluster" / "etcd.pid").read_text())
        if bytes(EXAMPLE) in Path(f"/proc/{pid}/cmdline").read_bytes():
            return ["nsenter", f"--target={pid}", "--user", "--net", "--preserve-credentials"]
    except (OSError, ValueError):
        pass
    if subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode:
        sys.exit("This example needs unprivileged user namespaces, which this system does not allow.")
    return ["unshare", "--map-root-user", "--net", sys.executable, str(EXAMPLE / "run.py"), INSIDE]


def bring_up_loopback() -> None:
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))


def main(arguments: list[str]) -> None:
    if arguments[:1] == [INSIDE]:
        bring_up_loopback()
        os.execvp(arguments[1], arguments[1:])
    if sys.platform != "linux":
        sys.exit("This example needs Linux, for its network namespace.")
    if arguments[:1] == ["kubectl"]:
        command = ["kubectl", "--kubeconfig", ".cluster/kubeconfig", *arguments[1:]]
    else:
        command = [str(Path(sysconfig.get_path("scripts"), "tfstages")), *arguments]
    try:
        variables = environment()
    except Failed as error:
        sys.exit(str(error))
    os.chdir(EXAMPLE)
    command = [*namespace_command(), *command]
    os.execvpe(command[0], command, variables)


if __name__ == "__main__":
    main(sys.argv[1:])

"""A copy of examples/kubernetes in a network namespace of its own, for the length of one test."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support.tools import engine_path, prefix, provider_mirror, unavailable

EXAMPLE = Path(__file__).parents[2] / "examples" / "kubernetes"

# The graph has no edge from these providers to the file that they read.
LITERAL_KUBECONFIG = """\
resource "local_sensitive_file" "kubeconfig" {
  filename   = "${path.module}/kubeconfig"
  content    = local.kubeconfig
  depends_on = [terraform_data.cluster]
}

provider "kubernetes" {
  config_path = "./kubeconfig"
}

provider "helm" {
  kubernetes = { config_path = "./kubeconfig" }
}
"""


class Lab:
    def __init__(self, root, engine, env, holder):
        self.root = root
        self.engine_path = engine
        self.env = env
        self._enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

    def argv(self, *command):
        """For a test that starts the process itself, with `cwd=lab.root` and `env=lab.env`."""
        return [*self._enter, *map(str, command)]

    def run(self, *command, check=True, env=None, timeout=180):
        result = subprocess.run(
            self.argv(*command),
            cwd=self.root,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not (check and result.returncode), f"{command}: {result.stdout}{result.stderr}"
        return result

    def tfstages(self, *arguments, **options):
        return self.run("tfstages", *arguments, **options)

    def engine(self, *arguments, **options):
        return self.run(self.engine_path, *arguments, **options)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", "--kubeconfig", ".cluster/kubeconfig", *arguments, **options)

    def objects(self, kind, namespace="shop"):
        """By name."""
        listed = json.loads(self.kubectl("get", kind, "--namespace", namespace, "--output", "json").stdout)
        return {item["metadata"]["name"]: item for item in listed["items"]}

    def use_literal_kubeconfig(self):
        """Adds local_sensitive_file.kubeconfig, which stages.yaml does not name: use the suggested stages."""
        (self.root / "providers.tf").write_text(LITERAL_KUBECONFIG)

    def keep_only_the_namespace(self):
        """Leaves out everything that needs the cluster while planning."""
        for name in ("platform.tf", "workloads.tf"):
            (self.root / name).unlink()


@contextmanager
def kubernetes_lab(folder, engine):
    """`engine` is a key of tools.ENGINES, and the only engine on the lab's path. The root is not initialised."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode:
        unavailable("network namespaces are not available")
    root, home = folder / "root", folder / "home"
    shutil.copytree(EXAMPLE, root, ignore=shutil.ignore_patterns(".*", "*.tfstate*"))
    home.mkdir()
    programs = [prefix(spec) / "bin" for spec in ("etcd", "kubernetes-server", "kubernetes-client")]
    path = [engine_path(engine).parent, *programs, sysconfig.get_path("scripts"), os.defpath]
    env = {
        "HOME": str(home),
        "PATH": os.pathsep.join(map(str, path)),
        "LANG": "C.UTF-8",
        "CHECKPOINT_DISABLE": "1",
        "TF_CLI_CONFIG_FILE": str(provider_mirror(folder / "mirror", "helm", "kubernetes", "local", "random", "tls")),
    }
    # cat holds the namespace until its input closes, and its echo says that loopback is up.
    hold = ["unshare", "--map-root-user", "--net", sys.executable, root / "run.py", "--inside-new-namespace", "cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as holder:
        holder.stdin.write(b"\n")
        assert holder.stdout.readline() == b"\n"
        namespace = _namespace_of(holder.pid)
        assert namespace not in (None, _namespace_of(os.getpid()))
        try:
            yield Lab(root, engine_path(engine), env, holder)
        finally:
            _end_processes_in(namespace, holder.pid)


def _namespace_of(pid):
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/net")
    return None


def _end_processes_in(namespace, holder):
    """Only what the lab started can be in its namespace, daemons and detached runners included."""
    while inside := [pid for pid in psutil.pids() if pid != holder and _namespace_of(pid) == namespace]:
        for pid in inside:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()

"""A copy of examples/kubernetes in a network namespace of its own, for the length of one test."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

from support.namespace import network_namespace
from support.stack import Outcomes
from support.tools import engine_path, prefix, provider_mirror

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
# Answers as an API server that holds nothing, and notes each request in a file before it does.
_RECORDING_SERVER = """
import http.server, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        with open(sys.argv[1], "a") as file:
            print(ascii(self.requestline), file=file)

    def do_GET(self):
        self.send_error(404)

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


class Lab:
    def __init__(self, root, engine, env, enter):
        self.root = root
        self.engine_path = engine
        self.env = env
        self._enter = enter
        self._kubeconfig = root / ".cluster" / "kubeconfig"

    def argv(self, *command):
        """For a test that starts the process itself, with `cwd=lab.root` and `env=lab.env`."""
        return [*self._enter, *map(str, command)]

    def run(self, *command, check=True, env=None, timeout=300):
        """Runs a command in the namespace. What it printed is kept in `transcript.txt`."""
        result = subprocess.run(
            self.argv(*command),
            cwd=self.root,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        with (self.root.parent / "transcript.txt").open("a") as transcript:
            print("$", *command, file=transcript)
            print(f"{result.stdout}{result.stderr}exit {result.returncode}", file=transcript)
        assert not (check and result.returncode), f"{command}: {result.stdout}{result.stderr}"
        return result

    def tfstages(self, *arguments, **options):
        return self.run("tfstages", *arguments, **options)

    def roll_back(self, *arguments):
        """Returns the outcome by short address; `.details`, `.reviews` and `.code` have the rest."""
        return Outcomes(self.tfstages("rollback", "--yes", "--json", *arguments, check=False))

    def engine(self, *arguments, **options):
        return self.run(self.engine_path, *arguments, **options)

    def assert_converged(self):
        """Asks a plain plan, which needs the root initialised apart from tfstages."""
        self.engine("init")
        self.engine("plan", "-detailed-exitcode", "-no-color")

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", "--kubeconfig", self._kubeconfig, *arguments, **options)

    def objects(self, kind, namespace="shop"):
        """By name."""
        listed = json.loads(self.kubectl("get", kind, "--namespace", namespace, "--output", "json").stdout)
        return {item["metadata"]["name"]: item for item in listed["items"]}

    def helm_argv(self, *arguments):
        """Returns a command line of helm itself, which is fetched only for the tests that ask it."""
        return prefix("kubernetes-helm") / "bin" / "helm", "--kubeconfig", self._kubeconfig, *arguments

    def helm(self, *arguments):
        """Returns helm's answer in JSON."""
        return json.loads(self.run(*self.helm_argv(*arguments), "-o", "json").stdout)

    def edit(self, name, old, new):
        """Replaces text that occurs exactly once in a file."""
        text = (self.root / name).read_text()
        assert text.count(old) == 1, f"{old!r} occurs {text.count(old)} times in {name}"
        (self.root / name).write_text(text.replace(old, new))

    @contextmanager
    def another_cluster(self):
        """Names a second server in KUBE_CONFIG_PATH, as an operator's shell might. Yields what lists its requests."""
        requests, kubeconfig = self.root.parent / "requests.txt", self.root.parent / "other-kubeconfig"
        requests.touch()
        command = self.argv(sys.executable, "-c", _RECORDING_SERVER, requests)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                address = f"http://127.0.0.1:{int(server.stdout.readline())}"
                settings = {
                    "current-context": "other",
                    "contexts": [{"name": "other", "context": {"cluster": "other"}}],
                    "clusters": [{"name": "other", "cluster": {"server": address}}],
                }
                kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | settings))
                self.env["KUBE_CONFIG_PATH"] = str(kubeconfig)
                yield lambda: requests.read_text().splitlines()
            finally:
                self.env.pop("KUBE_CONFIG_PATH", None)
                server.kill()

    def move_the_cluster_out(self):
        """Keeps the cluster's script and files outside the root, as a cloud's cluster has none in it."""
        cloud = self.root.parent / "cloud"
        cloud.mkdir()
        (self.root / "cluster.sh").rename(cloud / "cluster.sh")
        definition = self.root / "cluster.tf"
        definition.write_text(definition.read_text().replace("${path.module}", str(cloud)))
        self._kubeconfig = cloud / ".cluster" / "kubeconfig"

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
    with network_namespace() as enter:
        yield Lab(root, engine_path(engine), env, enter)

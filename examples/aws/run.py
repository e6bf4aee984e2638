"""Runs tfstages on this example against moto, a stand-in for AWS, in a network namespace of its own.

python examples/aws/run.py [ARGUMENTS FOR TFSTAGES]
python examples/aws/run.py stop
"""

import fcntl
import importlib.util
import logging
import os
import signal
import socket
import struct
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import psutil

from tfstages.model.errors import Failed
from tfstages.terraform import conda

EXAMPLE = Path(__file__).resolve().parent
HOME = EXAMPLE / ".home"
ENGINES = ("terraform=1.15", "opentofu=1.11")
SERVE = "--serve-in-new-namespace"
STATE_BUCKET = "shop-terraform-state"
PORT = 5000
MOTO = {
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{PORT}",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "moto-accepts-any-key",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Calls for a bucket's tags put the account's id in the host name, which nothing here resolves.
    "http_proxy": f"http://127.0.0.1:{PORT}",
    "no_proxy": "localhost",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
}


def install(spec: str) -> Path:
    """Returns the folder of a conda-forge package, installing it first if need be."""
    if not conda.is_installed(spec):
        print(f"Installing {spec} from conda-forge", file=sys.stderr)
    return conda.install(spec)


def write_provider_mirror() -> Path:
    """Returns a CLI configuration that makes either engine take the provider from disk."""
    mirror = HOME / "providers"
    plugins = install("terraform-provider-aws") / "plugins" / "registry.terraform.io"
    for file in filter(Path.is_file, plugins.rglob("*")):
        for host in ("registry.terraform.io", "registry.opentofu.org"):
            link = mirror / host / file.relative_to(plugins)
            if not link.is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
    configuration = HOME / "cli.tfrc"
    configuration.write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
    return configuration


def environment() -> dict[str, str]:
    """Returns the environment for moto and tfstages, without the user's credentials, proxies or engine settings."""
    folders = [install(spec) / "bin" for spec in ENGINES]
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("TF_VAR_")
        or not (name.startswith(("AWS_", "BOTO_", "MOTO_", "XDG_", "TF_")) or name.lower().endswith("_proxy"))
    }
    own = {
        "HOME": str(HOME),
        "PATH": os.pathsep.join(map(str, [*folders, *os.get_exec_path()])),
        "TF_CLI_CONFIG_FILE": str(write_provider_mirror()),
        "CHECKPOINT_DISABLE": "1",
    }
    return kept | MOTO | own


def serve() -> None:
    """Starts moto on a thread, with an empty bucket for the state. The caller is in a new network namespace."""
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    os.environ.update(MOTO | {"no_proxy": "*"})

    import boto3
    from moto.core.config import default_user_config
    from moto.server import ThreadedMotoServer

    default_user_config["lambda"] = {"use_docker": False}  # A namespace does not hide Docker's socket.
    keep_tags_of_new_buckets()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    ThreadedMotoServer("127.0.0.1", PORT, verbose=False).start()
    boto3.client("s3").create_bucket(Bucket=STATE_BUCKET)


def keep_tags_of_new_buckets() -> None:
    """Makes moto keep the tags that come with CreateBucket, as AWS does. Otherwise the next plan adds them again."""
    from moto.s3.responses import S3Response

    original = S3Response._bucket_response_put

    def put(self: Any, request: Any, bucket: str, *rest: Any) -> Any:
        response = original(self, request, bucket, *rest)
        if "<CreateBucketConfiguration" in str(self.body):
            listed = ElementTree.fromstring(self.body).iterfind("{*}Tags/{*}Tag")
            if tags := {tag.findtext("{*}Key"): tag.findtext("{*}Value") for tag in listed}:
                self.backend.put_bucket_tagging(bucket, tags)
        return response

    S3Response._bucket_response_put = put


def running_server() -> psutil.Process | None:
    """Returns the moto that an earlier command started, if it still runs."""
    try:
        process = psutil.Process(int((HOME / "moto.pid").read_text()))
        return process if process.cmdline()[1:] == [str(EXAMPLE / "run.py"), SERVE] else None
    except (OSError, ValueError, psutil.Error):
        return None


def start_server(variables: dict[str, str]) -> psutil.Process:
    """Starts moto in a new namespace, where it stays between commands, and waits until it answers."""
    if not importlib.util.find_spec("moto"):
        sys.exit('This example needs moto: pip install "moto[server]"')
    if subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode:
        sys.exit("This example needs unprivileged user namespaces, which this system does not allow.")
    command = ["unshare", "--map-root-user", "--net", sys.executable, str(EXAMPLE / "run.py"), SERVE]
    with (HOME / "moto.log").open("w") as log:
        server = subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    while not (process := running_server()):
        if server.poll() is not None:
            sys.exit(f"moto did not start. See {HOME / 'moto.log'}.")
        time.sleep(0.1)
    (HOME / "moto.started").write_text(time.strftime("%Y%m%d-%H%M%S"))
    return process


def main(arguments: list[str]) -> None:
    """Runs tfstages in moto's namespace, or stops moto."""
    if sys.platform != "linux":
        sys.exit("This example needs Linux, for its network namespace.")
    if arguments == [SERVE]:
        serve()
        (HOME / "moto.pid").write_text(str(os.getpid()))
        while True:
            signal.pause()
    if arguments == ["stop"]:
        if server := running_server():
            server.terminate()
        print("Stopped moto, and everything in it is gone." if server else "moto is not running.")
        return
    try:
        variables = environment()
    except Failed as error:
        sys.exit(str(error))
    server = running_server() or start_server(variables)
    # Each moto starts empty. Under the same key, tfstages would rightly report that the state has been lost.
    variables["TF_CLI_ARGS_init"] = f"-backend-config=key=shop-{(HOME / 'moto.started').read_text()}.tfstate"
    tfstages = str(Path(sysconfig.get_path("scripts"), "tfstages"))
    command = ["nsenter", f"--target={server.pid}", "--user", "--net", "--preserve-credentials", tfstages, *arguments]
    os.chdir(EXAMPLE)
    os.execvpe(command[0], command, variables)


if __name__ == "__main__":
    main(sys.argv[1:])

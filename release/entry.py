"""The program inside the single executable. It undoes what packing changed, and runs a command or a runner."""

import os
import runpy
import ssl
import sys

_OWN_PROCESSES = ("tfstages.runner", "tfstages.runner.state_query")
_CERTIFICATE_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu
    "/etc/pki/tls/certs/ca-bundle.crt",  # Red Hat, Amazon Linux
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora
    "/etc/ssl/ca-bundle.pem",  # SUSE
)


def _restore_environment() -> None:
    """Gives every child the user's own environment. The loader has read its path already, and keeps it.

    A runner then finds no trace of this process either, so it unpacks files of its own, which last as long as it does.
    """
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if os.environ.pop("LD_LIBRARY_PATH") != vars(sys)["_MEIPASS"]:  # The launcher put its folder before the user's.
        os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG")


def _keep_to_this_file() -> None:
    """Lets a job outlive an upgrade. Each import opens the executable again, and its path may lead to another."""
    sys.modules["pyimod02_importers"].pyz_archive._filename = "/proc/self/exe"


def _trust_as_the_host_does() -> None:
    """Points the packed OpenSSL, which looks where it was built, at this host's certificate authorities.

    Setting SSL_CERT_FILE would do it, but the engine would inherit that.
    """
    bundle = next(filter(os.path.isfile, _CERTIFICATE_BUNDLES), None)
    if bundle is None or "SSL_CERT_FILE" in os.environ:
        return
    paths = ssl.get_default_verify_paths()._replace(cafile=bundle)
    ssl.get_default_verify_paths = lambda: paths
    ssl.SSLContext.set_default_verify_paths = lambda self: self.load_verify_locations(bundle, paths.capath)  # type: ignore[method-assign]


def main() -> None:
    """Runs the command line, or one of tfstages' own processes, which `client.py` starts as it would with Python."""
    _restore_environment()
    _keep_to_this_file()
    _trust_as_the_host_does()
    match sys.argv[1:]:
        case ["-P", "-m", module] if module in _OWN_PROCESSES:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case _:
            runpy.run_module("tfstages", run_name="__main__")


if __name__ == "__main__":
    main()

# What PyInstaller packs. `executable.py` runs it, in an environment that holds nothing else.
from pathlib import PurePath

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

# Every file is unpacked at each start, and botocore describes hundreds of services. These store records or log in.
AWS_SERVICES = {"s3", "signin", "sso", "sso-oidc", "sts"}


def is_needed(name):
    match PurePath(name).parts:
        case ("botocore", "data", service, _, *_):
            return service in AWS_SERVICES
        case (folder, file) if folder.endswith(".dist-info"):
            return file != "direct_url.json"  # It names the folder of the build.
    return True


analysis = Analysis(
    ["entry.py"],
    # These import their modules by name, or from native code.
    hiddenimports=[
        module for package in ("tfstages", "textual", "rich", "msgspec", "obstore") for module in collect_submodules(package)
    ],
    datas=collect_data_files("tfstages") + collect_data_files("tree_sitter_hcl") + copy_metadata("tfstages"),
    excludes=["curses", "readline", "setuptools", "sqlite3", "tkinter"],
)
EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    analysis.binaries,
    [entry for entry in analysis.datas if is_needed(entry[0])],
    name="tfstages",
    strip=True,
    upx=False,
)

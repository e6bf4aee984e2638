"""Applies a checkout's plan in the real folder, where that is the same, so that provisioners run where they always do.

A provisioner may start something that keeps its state beside the root, and a checkout goes with the job. A saved plan
holds its own configuration and variables, so only the other files have to be the same in both folders.
"""

import dataclasses
import os
from collections.abc import Iterable

from tfstages.hcl.module import SUFFIXES
from tfstages.hcl.syntax import Unreadable
from tfstages.model import address as addresses
from tfstages.model.errors import BadInput
from tfstages.model.resources import ResourceChange
from tfstages.model.text import listing
from tfstages.runner.planning import planner
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import snapshot_code
from tfstages.runner.snapshots.checkout import Checkout
from tfstages.terraform.engine import EngineError
from tfstages.terraform.lock_file import LOCK_FILE
from tfstages.terraform.plan import Plan

_IN_THE_PLAN = (*SUFFIXES, ".tfvars", ".tfvars.json", LOCK_FILE, "/modules.json", ".tfstate", ".md")


def runs_provisioners(plan: Plan, changes: Iterable[ResourceChange]) -> bool:
    """Whether any of these changes of a plan runs a provisioner."""
    blocks = (addresses.block_of(one.address) for one in changes if one.action in ("create", "replace", "delete"))
    return any(plan.blocks.get(block, {}).get("provisioners") for block in blocks)


def obstacle(task: Task, checkout: Checkout) -> str:
    """Returns why the real folder cannot stand in for a checkout, or nothing if it can."""
    config, old = task.root.config, checkout.snapshot
    own = {name: file.digest for name, file in old.files.items()}
    if snapshot_code.may_hold(config.snapshots, old, snapshot_code.lists_files) and (today := planner.capture(task)):
        own = dict.fromkeys(today.files, "") | own
    unread = {*config.generated, os.path.relpath(task.job.stages.path, config.root)}
    read = (name for name in own if not name.endswith(_IN_THE_PLAN) and name not in unread)
    differing = [name for name in read if config.digest(name) != own[name]]
    differing += [
        name for name in old.folders if not name.startswith(config.modules) and not (config.root / name).is_dir()
    ]
    installed = f"{config.modules}/"
    differing = [
        f"module.{name.removeprefix(installed).split('/')[0]}" if name.startswith(installed) else name
        for name in differing
    ]
    if not differing and config.digest(LOCK_FILE) != config.snapshots.digests.of(str(checkout.root / LOCK_FILE)):
        differing.append(LOCK_FILE)
    if differing:
        return f"the real one has another {listing(sorted(set(differing)), 3)}"
    try:
        _ = task.root.graph
    except (EngineError, Unreadable, BadInput):
        return "the files in the real one do not load"
    return ""


def where_to_apply(task: Task, saved: SavedPlan, checkout: Checkout | None) -> tuple[SavedPlan, Checkout | None]:
    """Returns a plan and the checkout to apply it in, which is None for the real folder."""
    if checkout is None or not runs_provisioners(saved.plan, saved.plan.changes) or obstacle(task, checkout):
        return saved, checkout
    settings = dataclasses.replace(saved.engine.settings, directory=str(task.root.config.root))
    return dataclasses.replace(saved, engine=saved.engine.using(settings)), None

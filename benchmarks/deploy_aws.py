"""tfstages beside the least that plain Terraform needs, on examples/aws, where each engine call takes seconds.

python benchmarks/deploy_aws.py [--engine tofu] [--rounds 3] [--profile]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from ratios import compare

from support.aws import Lab, aws_lab

# The rest of the example makes the provider wait for a minute or so, on both sides, which would flatter the ratio.
FILES = ("network", "settings")
PARAMETER = "/shop/receipt-template"
TIMING_ENGINE = """#!/bin/bash
start=$EPOCHREALTIME; "{engine}" "$@"; code=$?
echo "$start $EPOCHREALTIME $1 $2" >> "$SIGNALS/calls"; exit $code
"""


def plan_and_apply(lab: Lab, *targets: str) -> None:
    if lab.engine("plan", "-input=false", "-detailed-exitcode", "-out=saved.tfplan", *targets, code=None).returncode:
        lab.engine("apply", "-input=false", "saved.tfplan")


def print_calls(lab: Lab, scenario: str, since: float) -> None:
    print(scenario)
    for line in sorted((calls := lab.signals / "calls").read_text().splitlines()):
        start, end, *words = line.split()
        command = next(word for word in words if not word.startswith("-"))
        print(f"  {float(start) - since:5.1f} s  {command:<9} {float(end) - float(start):4.1f} s")
    calls.unlink()


def one_round(engine: str, side: str, profile: bool = False) -> dict[str, float]:
    """Times each scenario on an empty moto. Both sides start from the engine's own `init`."""
    seconds, is_script = {}, side == "script"
    with tempfile.TemporaryDirectory() as folder, aws_lab(Path(folder), engine) as lab:
        (timing := Path(folder, "engine")).write_text(TIMING_ENGINE.format(engine=lab.engine_path))
        timing.chmod(0o755)
        lab.keep(*FILES, **{"binary": str(timing)} if profile else {})
        # The tests save time with a lock file that has no hashes. A user's has them, and every call checks them.
        del lab.env["TF_CLI_ARGS_init"]
        (lab.root / ".terraform.lock.hcl").unlink()
        lab.engine("init")

        def measure(scenario: str, days: int, command: str, *stages: tuple[str, ...]) -> None:
            start = time.time()
            for targets in stages if is_script else ():
                plan_and_apply(lab, *targets)
            if not is_script:
                lab.run(command, "--yes")
            seconds[scenario] = time.time() - start
            assert f"{days} days" in lab.aws("ssm", "get_parameter", Name=PARAMETER)["Parameter"]["Value"]
            if profile:
                print_calls(lab, f"{scenario}: {seconds[scenario]:.1f} s", start)

        measure("first deploy", 14, "apply", ("-target=module.vpc",), ())
        measure("nothing to do", 14, "apply", ())
        lab.edit("settings.tf", "14 days", "30 days")
        measure("one change", 30, "apply", ())
        if is_script:
            lab.edit("settings.tf", "30 days", "14 days")
        measure("rollback of it", 14, "rollback", ())
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["terraform", "tofu"], default="terraform")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--profile", action="store_true", help="list tfstages' engine calls instead")
    options = parser.parse_args()
    if options.profile:
        one_round(options.engine, "tfstages", profile=True)
    else:
        compare(lambda side: one_round(options.engine, side), options.rounds)


if __name__ == "__main__":
    main()

"""Times `tfstages history` at 500 runs, beside `tfstages --version`: python benchmarks/history.py"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.bucket import KEYS, serving_bucket
from support.stack import Stack, data
from tfstages.records.jobs import new_id

RUNS = 500


def with_history(folder: Path) -> Stack:
    """Returns a stack with one real run of 20 resources, whose journal is copied to make up the rest."""
    stack = Stack(folder, "terraform")
    stack.configure(data("a", count=20))
    stack.stages({"keep_runs": RUNS}, one="rest")
    stack.apply()
    first = stack.store.latest_job()
    for number in range(2, RUNS + 1):
        job = stack.store.job(new_id(number))
        journal = first.journal.read_text().replace(first.id, job.id)
        job.journal.parent.mkdir()
        job.journal.write_text(re.sub(r'"(job|run)":1,', rf'"\1":{number},', journal))
        stack.store.add_job(job)
    return stack


def seconds(stack: Stack, *arguments: str) -> float:
    times = []
    for _ in range(7):
        started = time.perf_counter()
        stack.run(*arguments)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, serving_bucket() as bucket:
        stack = with_history(Path(scratch, "stack"))
        print(f"{'--version':<22}{seconds(stack, '--version'):.2f} s")
        for name, records in (("local", None), ("a folder", f"{scratch}/records"), ("S3 on moto", bucket.url)):
            if records:
                stack.env |= bucket.env | KEYS | {"AWS_ENDPOINT_URL": bucket.endpoint}
                stack.stages({"keep_runs": RUNS, "records": records}, one="rest")
            assert stack.json("history")[0]["run"] == RUNS
            print(f"{f'history, {name}':<22}{seconds(stack, 'history'):.2f} s")

"""Stands in for `promptfoo eval`. FAKE_PROMPTFOO holds JSON that says how it behaves."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def rows(config, tests, repeat, plan):
    numbered = [test | {"evalkitTest": number} for number, test in enumerate(tests)]
    if selection := os.environ.get("EVALKIT_TESTS"):
        wanted = json.loads(Path(selection).read_text())
        numbered = [test for test in numbered if str(test["evalkitTest"]) in wanted]
    failing = [*plan.get("fail", ()), *([] if selection else plan.get("flake", ()))]
    for number, test in enumerate(test for test in numbered for _ in range(repeat)):
        for column, provider in enumerate(config["providers"]):
            passed = test["evalkitTest"] not in failing
            errored = test["evalkitTest"] in plan.get("error", ())
            yield {
                "testIdx": number,
                "promptIdx": column,
                "testCase": test,
                "provider": {"id": provider},
                "prompt": {"raw": json.dumps(test["vars"]), "label": config["prompts"][0]},
                "response": {"output": "said", "cost": 0.5, "metadata": {"http": plan.get("http")}},
                "latencyMs": 100,
                "success": passed and not errored,
                "score": int(passed),
                "failureReason": 2 if errored else int(not passed),
            } | ({"promptId": ""} if plan.get("drafts") else {"id": os.urandom(8).hex()})


def main():
    plan = json.loads(os.environ.get("FAKE_PROMPTFOO", "{}"))
    if sys.argv[1:] == ["--version"]:
        sys.stdout.write(plan.get("version", "0.126.0") + "\n")
        return 0
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("--config", "--tests"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--output", type=Path, nargs="+")
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--filter-first-n", type=int)
    given, _ = parser.parse_known_args()
    config = json.loads(given.config.read_text())
    plan |= config.get("plan", {})
    if "--no-cache" in sys.argv:
        plan |= plan.get("rerun", {})
    if "app" in plan:  # the code under test, which says what fails
        plan |= json.loads(subprocess.check_output(plan["app"], shell=True))
    tests = json.loads(given.tests.read_text()) if given.tests else config["tests"]
    call = {"arguments": sys.argv[1:], "config": config, "pid": os.getpid()}
    Path("call.json").write_text(json.dumps(call))
    sys.stdout.write("Promptfoo is talking\n")

    made = list(rows(config, tests[: given.filter_first_n], given.repeat, plan))[: plan.get("rows")]
    lines, *exports = given.output
    lines.write_text("".join(json.dumps(row) + "\n" for row in made) + plan.get("tail", ""))
    for export in exports:
        derived = {each["name"]: each["value"] for each in config["derivedMetrics"]}
        columns = [{"metrics": {"namedScores": derived}} for _ in config["providers"]]
        export.write_text(json.dumps({"config": config, "results": {"prompts": columns}}))
    if plan.get("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if plan.get("interrupt"):
        os.kill(os.getppid(), signal.Signals[plan["interrupt"]])
        time.sleep(60)
    failed = int(os.environ.get("PROMPTFOO_FAILED_TEST_EXIT_CODE", 100))
    return plan.get("exit", 0 if all(row["success"] for row in made) else failed)


sys.exit(main())

"""Builds HELM run folders."""

import json
from pathlib import Path
from statistics import fmean

STATS = "per_instance_stats.json"
TYPOS = {"name": "typos", "robustness": True, "prob": 0.05}


def entry(number, split="test", trial=0, perturbation=None, **means):
    stats = [
        {"name": {"name": name, "split": split}, "count": int(mean is not None)}
        | ({} if mean is None else {"mean": mean})
        for name, mean in means.items()
    ]
    row = {"instance_id": f"id{number}", "train_trial_index": trial, "stats": stats}
    return row | ({"perturbation": perturbation} if perturbation else {})


def request(row, **result):
    name = f"{row['instance_id']}{' with typos' if 'perturbation' in row else ''}"
    references = [
        {"output": {"text": "no"}, "tags": []},
        {"output": {"text": "yes"}, "tags": ["correct"]},
    ]
    instance = {"id": row["instance_id"], "input": {"text": name}, "references": references}
    return {
        "instance": instance | {"perturbation": row.get("perturbation")},
        "train_trial_index": row["train_trial_index"],
        "request": {"prompt": f"Ask {name}"},
        "result": {"success": True, "completions": [{"text": f"Answer {name}"}]} | result,
    }


def run_stats(entries):
    """The mean of each unperturbed stat in each split."""
    values = {}
    for stat in (s for row in entries if "perturbation" not in row for s in row["stats"]):
        if "mean" in stat:
            values.setdefault(tuple(stat["name"].items()), []).append(stat["mean"])
    return [{"name": dict(name), "sum_squared": 1, "mean": fmean(v)} for name, v in values.items()]


def write_run(
    entries,
    requests=None,
    *,
    root="runs",
    model="acme/one",
    method="multiple_choice_joint",
    groups=(),
    derived=(),
):
    label = model.replace("/", "_")
    folder = Path(root, label)
    folder.mkdir(parents=True, exist_ok=True)
    adapter = {"method": method, "model": model}
    if requests is None:
        requests = [request(row, request_datetime=1700000000) for row in reversed(entries)]
    files = {
        STATS: entries,
        "run_spec.json": {
            "name": f"quiz:model={label},subject=art",
            "adapter_spec": adapter,
            "groups": groups,
        },
        "scenario_state.json": {"adapter_spec": adapter, "request_states": requests},
        "scenario.json": {"name": "quiz"},
        "stats.json": run_stats([*entries, *derived]),
        "display_predictions.json": [entry(0) | {"stats": {"exact_match": 1}, "score": 1}],
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))
    return folder


THREE = [entry(0, exact_match=1), entry(1, exact_match=0), entry(2, "valid", exact_match=1)]

"""Seeded result files in the shapes that Promptfoo 0.126 and home-made harnesses write."""

import csv
import gzip
import json
import random
import uuid
from functools import cache, partial
from hashlib import sha256
from itertools import chain, product

MODELS = ("openai:gpt-5-mini", "anthropic:claude-haiku")
TEMPLATES = ("Reply in one line: {{question}}", "{{notes}}\n\nUsing the notes: {{question}}")
COLUMNS = list(product(MODELS, TEMPLATES))
TOKEN_DETAILS = {
    "reasoning": 0,
    "acceptedPrediction": 0,
    "rejectedPrediction": 0,
    "cacheReadInputTokens": 0,
    "cacheCreationInputTokens": 0,
}
NO_TOKENS = {"total": 0, "prompt": 0, "completion": 0, "cached": 0, "numRequests": 0}


@cache
def _corpus():
    """Text with a Zipf-like vocabulary, some of which is not ASCII or needs escaping."""
    rng = random.Random(0)
    syllables = [a + b for a in "bcdfghklmnprstvw" for b in ("a", "e", "i", "o", "u", "ar", "en")]
    words = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(15_000)]
    words[30:34] = ["naïve", "東京", '"so"', "done.\n"]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return " ".join(rng.choices(words, weights, k=2_500_000))


def _text(rng, length):
    length = rng.randint(length // 2, length * 3 // 2)
    start = rng.randrange(len(_corpus()) - length)
    return _corpus()[start : start + length]


def promptfoo_rows(count, *, seed=0, output_length=800):
    """Runs with different seeds hold the same cases, and mostly the same outcomes."""
    suite, run = random.Random(1), random.Random(seed)
    for test in range(count // len(COLUMNS)):
        variables = {
            "question": f"{_text(suite, 80)} ({test})",
            "notes": _text(suite, output_length // 2),
        }
        assertions = [
            {"type": "icontains", "value": _text(suite, 12), "metric": "correct"},
            {"type": "cost", "threshold": 0.01, "metric": "cheap"},
        ]
        case = {
            "description": f"question {test}",
            "vars": variables,
            "assert": assertions,
            "options": {},
            "metadata": {"area": f"area {test % 10}"},
        }
        for column in range(len(COLUMNS)):
            passed = (suite.random() < 0.75) != (run.random() < 0.01)
            yield _promptfoo_row(run, test, column, case, passed, output_length)


def _promptfoo_row(rng, test, column, case, passed, output_length):
    model, template = COLUMNS[column]
    prompt = template
    for name, value in case["vars"].items():
        prompt = prompt.replace("{{" + name + "}}", value)
    sent, received = len(prompt) // 4, rng.randint(30, 300)
    usage = NO_TOKENS | {"prompt": sent, "completion": received, "total": sent + received}
    usage["completionDetails"] = TOKEN_DETAILS
    usage["assertions"] = NO_TOKENS | {"completionDetails": TOKEN_DETAILS}
    cost, metrics = rng.randint(1000, 50_000) / 1e7, {"correct": int(passed), "cheap": 1}
    first, second = case["assert"]
    reason = "All assertions passed" if passed else f'Expected output to contain "{first["value"]}"'
    grade = {"pass": passed, "score": 1 if passed else 0.5, "reason": reason}
    parts = [
        grade | {"score": int(passed), "assertion": first},
        {"pass": True, "score": 1, "reason": "Assertion passed", "assertion": second},
    ]
    row = {
        "cost": cost,
        **({} if passed else {"error": reason}),
        "gradingResult": grade
        | {"namedScores": metrics, "namedScoreWeights": dict.fromkeys(metrics, 1)}
        | {"tokensUsed": NO_TOKENS, "componentResults": parts},
        "id": str(uuid.UUID(int=rng.getrandbits(128), version=4)),
        "latencyMs": round(rng.expovariate(1 / 700)),
        "namedScores": metrics,
        "prompt": {"raw": prompt, "label": template, "config": {}},
        "promptId": sha256(template.encode()).hexdigest(),
        "promptIdx": column,
        "provider": {"id": model, "label": ""},
        "response": {"output": _text(rng, output_length), "tokenUsage": usage, "cost": cost},
        "score": grade["score"],
        "success": passed,
        "testCase": case,
        "testIdx": test,
        "tokenUsage": usage,
        "vars": case["vars"],
        "metadata": case["metadata"] | {"_promptfooFileMetadata": {}},
        "failureReason": int(not passed),
    }
    if rng.random() < 0.01:
        row |= {"error": "Request timed out", "failureReason": 2, "success": False, "score": 0}
        row |= {"gradingResult": None, "namedScores": {}, "response": {"error": row["error"]}}
    return row


def generic_rows(count, *, systems=4, metrics=0, other_fields=0):
    """Short rows, on which the work for each row counts the most."""
    rng = random.Random(0)
    for number in range(count):
        case, system = divmod(number, systems)
        if not system:
            question = f"{_text(rng, 80)} ({case})"
        passed = rng.random() < 0.75
        row = {
            "case_id": f"case-{case}",
            "model": f"candidate-{system}",
            "input": question,
            "output": _text(rng, 250),
            "latency_ms": round(rng.expovariate(1 / 700)),
            "cost": rng.randint(1000, 50_000) / 1e7,
            "passed": passed,
            "score": 1 if passed else 0.5,
        }
        row |= {f"aspect_{n}_score": round(rng.random(), 3) for n in range(metrics)}
        row |= {f"note_{n}": _text(rng, 12) for n in range(other_fields)}
        if number and rng.random() < 0.01:
            row |= {"output": None, "passed": None, "score": None, "error": "Request timed out"}
        yield row


def trials(count, *, seed):
    """One case, tried many times."""
    rng = random.Random(seed)
    for trial in range(count):
        yield {"case_id": "only", "model": "m", "trial": trial, "passed": rng.random() < 0.8}


def write_csv(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        first = next(rows)
        writer = csv.DictWriter(file, [*first, "error"])
        writer.writeheader()
        writer.writerows(chain([first], rows))


def write_gzip(path, rows):
    write_lines(path, rows, partial(gzip.open, compresslevel=6))


def write_lines(path, rows, opener=open):
    with opener(path, "wt", encoding="utf-8") as file:
        for row in rows:
            print(json.dumps(row, ensure_ascii=False, separators=(",", ":")), file=file)


def write_envelope(path, rows):
    envelope = {
        "evalId": "eval-benchmark",
        "results": {
            "version": 3,
            "timestamp": "2027-01-01T00:00:00Z",
            "prompts": [{"raw": t, "label": t, "provider": model} for model, t in COLUMNS],
            "results": ["ROWS"],
        },
        "config": {"description": "benchmark", "providers": MODELS, "prompts": TEMPLATES},
    }
    before, after = json.dumps(envelope, indent=2).split('"ROWS"')
    indent = "\n" + " " * 6
    with open(path, "w", encoding="utf-8") as file:
        file.write(before)
        for number, row in enumerate(rows):
            text = json.dumps(row, ensure_ascii=False, indent=2).replace("\n", indent)
            file.write(f",{indent}{text}" if number else text)
        file.write(after)

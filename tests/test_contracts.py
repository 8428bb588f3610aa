"""Every built-in plugin, through the contracts that plugin authors get."""

import pytest

import helm_runs as helm
from evalkit import Plugins, Reader, Resolver, StoreType
from evalkit.testing import check_reader, check_resolver, check_store
from evalkit_plugins import export
from support import BASIC, FIXTURES, PROMPTFOO

# For each reader, the patterns of its sound samples under tests/fixtures.
SAMPLES = {
    "parquet": ["generic/*.parquet"],
    "csv": ["generic/*.csv"],
    "deepeval": ["deepeval/*.json"],
    "evalkit": [],  # `samples` exports these afresh
    "every-eval-ever": ["every-eval-ever/**/*.jsonl"],
    "helm": [],  # `samples` writes one
    "inspect": ["inspect/[!n]*.eval", "inspect/*.json"],
    "jsonl": ["generic/*.json*"],
    "lm-eval": ["lm-eval/*/samples_gsm8k*", "lm-eval/*/results_*"],
    "openai-evals": ["openai-evals/*.jsonl"],
    "garak": ["producers/garak/*.report.jsonl"],
    "harbor": ["producers/harbor/*"],
    "lighteval": ["producers/lighteval"],
    "azure": ["producers/azure/*"],
    "braintrust": ["producers/braintrust/*"],
    "evalite": ["producers/evalite/*"],
    "evalplus": ["producers/evalplus/*"],
    "google-adk": ["producers/google-adk/*"],
    "junit": ["producers/junit/*"],
    "langsmith": ["producers/langsmith/*"],
    "mlflow": ["producers/mlflow/*"],
    "phoenix": ["producers/phoenix/*"],
    "pydantic-evals": ["producers/pydantic-evals/*"],
    "ragas": ["producers/ragas/*"],
    "swe-bench": ["producers/swe-bench/*"],
    "terminal-bench": ["producers/terminal-bench/*"],
    "promptfoo": [
        "producers/promptfoo/*.csv",
        "promptfoo-db/*.db",
        "promptfoo/basic-*",
        "promptfoo/derived-*",
        "promptfoo/node-api-*",
        "promptfoo/unicode-*",
    ],
}


def names_of(kind):
    return sorted(item.name for item in Plugins().all(kind))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    found = {
        name: [path for pattern in patterns for path in sorted(FIXTURES.glob(pattern))]
        for name, patterns in SAMPLES.items()
    }
    found["helm"].append(
        helm.write_run(helm.THREE, root=tmp_path_factory.mktemp("helm")) / helm.STATS
    )
    for format in ("jsonl", "csv"):
        found["evalkit"].append(tmp_path_factory.mktemp("exports") / f"run.{format}")
        export(BASIC, to=found["evalkit"][-1])
    return found


def test_every_built_in_reader_has_samples():
    built_in = [p for p in Plugins() if p.distribution.startswith("evalkit-ingest ")]
    assert {i.name for p in built_in for i in p.provides if isinstance(i, Reader)} == set(SAMPLES)


@pytest.mark.parametrize("name", SAMPLES)
def test_reader(name, samples):
    others = [path for other, paths in samples.items() if other != name for path in paths]
    check_reader(name, samples[name], others=others)


@pytest.mark.parametrize("name", names_of(Resolver))
def test_resolver(name, samples):
    one_of_each = [paths[0] for paths in samples.values()]
    check_resolver(name, [*one_of_each, *sorted(PROMPTFOO.glob("*.json*"))])


# `s3` needs a server, and is checked in sharing/test_s3.py.
@pytest.mark.parametrize("name", [name for name in names_of(StoreType) if name != "s3"])
def test_store(name):
    check_store(name)

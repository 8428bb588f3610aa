"""Eval tools whose reader is one module, or only a mapping in `tables`.

Start-up loads just this list and the `claims`. A reader's module is imported when it reads.
"""

from collections.abc import Iterator

from evalkit import Reader, hookimpl
from evalkit_plugins.readers.producers import claims

_FORMATS = (
    ("azure", "azure", claims.azure, "Azure AI Evaluation's output file"),
    ("braintrust", "braintrust", claims.braintrust, "Braintrust's summary and results"),
    ("evalite", "evalite", claims.evalite, "Evalite's JSON export"),
    ("evalplus", "evalplus", claims.evalplus, "EvalPlus's eval_results.json"),
    ("garak", "garak", claims.garak, "garak's report"),
    ("google-adk", "google_adk", claims.google_adk, "Google ADK's eval set results"),
    ("harbor", "harbor", claims.harbor, "A Harbor job or trial"),
    ("junit", "junit", claims.junit, "JUnit XML from pytest or another test runner"),
    ("langsmith", "tables:langsmith", claims.langsmith, "LangSmith's table of results"),
    ("lighteval", "lighteval", claims.lighteval, "LightEval's output folder or details"),
    ("mlflow", "mlflow", claims.mlflow, "MLflow's table of GenAI results"),
    ("phoenix", "tables:phoenix", claims.phoenix, "An Arize Phoenix experiment"),
    ("pydantic-evals", "pydantic_evals", claims.pydantic_evals, "A pydantic-evals report"),
    ("ragas", "tables:ragas", claims.ragas, "Ragas's table of scores"),
    ("swe-bench", "swe_bench", claims.swe_bench, "SWE-bench's report"),
    ("terminal-bench", "terminal_bench", claims.terminal_bench, "A Terminal-Bench run"),
)
_FOLDERS = ("harbor", "lighteval", "terminal-bench")


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    for name, target, claim, summary in _FORMATS:
        read = f"{__name__}.{target}" if ":" in target else f"{__name__}.{target}:read"
        yield Reader(name, claim, read, summary, version="1", claims_folders=name in _FOLDERS)

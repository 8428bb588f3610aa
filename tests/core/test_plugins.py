"""Other people's plugins, really installed, at their best and at their worst."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import evalkit
from evalkit import Options, PluginError, Plugins, Reader
from support import BASIC, install, write_lines

PRELUDE = "import sys\nfrom evalkit import *\n"
ACME = """
    def to_result(row):
        return Result(Case(row["probe"]), passed=row["nailed_it"])

    @hookimpl
    def evalkit_readers():
        yield line_reader({name!r}, to_result, fields=["probe", "nailed_it"])
"""
ROWS = [{"probe": "a", "nailed_it": True}, {"probe": "b", "nailed_it": False}]


def hook(name, body):
    return f"@hookimpl\ndef {name}:\n    {body}\n"


BROKEN = {
    "imports": ("import left_pad", "ModuleNotFoundError: No module named 'left_pad'"),
    "syntax": ("def (", "SyntaxError"),
    "exits": ("sys.exit(3)", "sys.exit(3)"),
    "exits_in_hook": (hook("evalkit_readers()", "sys.exit('no licence')"), "no licence"),
    "raises_in_hook": (hook("evalkit_stores()", "yield 1 / 0"), "ZeroDivisionError"),
    "misspelt": (hook("evalkit_reader()", "yield"), "evalkit_reader is not a hook"),
    "unmarked": ("def evalkit_readers(): yield", "evalkit_readers is not marked"),
    "half_marked": (
        hook("evalkit_readers()", "return []") + "def evalkit_stores(): yield",
        "evalkit_stores is not marked",
    ),
    "hookless": ("", "no function marked"),
    "argument": (hook("evalkit_readers(config)", "yield"), "'config'"),
    "yields_text": (hook("evalkit_readers()", "yield 'acme'"), "a str, not an evalkit.Reader"),
    "wrong_hook": (
        hook("evalkit_stores()", "yield Command('a', 'b:c')"),
        "a Command, not an evalkit.StoreType",
    ),
    "returns": (hook("evalkit_commands()", "return Command('a', 'b:c')"), "it must yield"),
    "nameless": (hook("evalkit_commands()", "yield Command(None, 'b:c')"), "is not text"),
    "half_done": (
        hook("evalkit_commands()", "yield Command('half', 'b:c'); raise OSError('gone')"),
        "OSError: gone",
    ),
}


@pytest.fixture
def add_plugin(tmp_path, monkeypatch):
    """Installs a module as plugin NAME of the distribution evalkit-NAME, here and in children."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))

    def add(name, code, entry_point=None):
        (site / f"plugin_{name}.py").write_text(PRELUDE + dedent(code))
        install(site, f"evalkit-{name}", {entry_point or name: f"plugin_{name}"})
        os.utime(site, (0, len(os.listdir(site))))  # listings are cached by the folder's time
        monkeypatch.syspath_prepend(site)

    yield add
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)


def listed(cli, **options):
    return {plugin["name"]: plugin for plugin in cli.json("plugins", **options)["plugins"]}


def test_broken_plugins_are_named_with_their_cause_while_all_else_works(cli, add_plugin):
    for name, (code, _) in BROKEN.items():
        add_plugin(name, code)
    add_plugin("sound", "print('Acme, at your service')\n" + dedent(ACME.format(name="acme")))

    plugins, lines = listed(cli), cli("plugins").stdout.splitlines()
    assert {name for name, p in plugins.items() if p["status"] != "ok"} == set(BROKEN)
    for name, (_, cause) in BROKEN.items():
        assert cause in plugins[name]["error"]
        assert plugins[name]["distribution"] == f"evalkit-{name} 1.0"
        assert plugins[name]["provides"] == []
        assert any(f"{name} (evalkit-{name} 1.0)" in line and cause in line for line in lines)
    runs = cli.json("ingest", BASIC, write_lines("a.jsonl", ROWS))["runs"]
    assert [(run["format"], run["results"]) for run in runs] == [("promptfoo", 12), ("acme", 2)]


def test_asking_for_what_a_broken_plugin_would_give_names_it(cli, add_plugin):
    add_plugin("acme", "import left_pad")
    cause = "acme (evalkit-acme 1.0) failed to load: ModuleNotFoundError"
    assert cause in cli.error("ingest", "--format", "acme", BASIC)
    assert cause in cli("acme", code=2).stderr


@pytest.mark.parametrize(
    ("kind", "descriptor", "use"),
    [
        ("reader", "Reader('twin', lambda _: None, print)", ["show", BASIC, "--format", "twin"]),
        ("resolver", "Resolver('twin', print)", ["show", BASIC, "--resolver", "twin"]),
        ("store", "StoreType('twin', print)", ["history", "--store", "twin:runs"]),
        (
            "command",
            "Command('twin', 'evalkit_plugins.commands.copy:copy')",
            ["twin"],
        ),
    ],
)
def test_a_clash_names_both_and_only_when_used(kind, descriptor, use, cli, add_plugin):
    for name in ("one", "two"):
        add_plugin(name, hook(f"evalkit_{kind}s()", f"yield {descriptor}"))
    clash = f"{kind} name 'twin' is taken by both one (evalkit-one 1.0) and two (evalkit-two 1.0)"
    assert clash in cli.error(*use)
    assert clash in cli("plugins").stdout
    assert cli.json("ingest", BASIC)["runs"][0]["results"] == 12


def test_a_namesake_never_stands_in_for_a_built_in_reader(add_plugin):
    add_plugin("rival", ACME.format(name="promptfoo"), entry_point="promptfoo")
    for path in (BASIC, write_lines("a.jsonl", ROWS)):
        with pytest.raises(PluginError, match="is taken by both") as caught:
            list(evalkit.read(path))
        assert "evalkit-ingest" in caught.value.message
        assert "evalkit-rival" in caught.value.message
    assert len(list(evalkit.read(write_lines("b.jsonl", [{"id": 1, "score": 1}] * 2)))) == 2
    assert len(list(evalkit.read(BASIC, plugins=Plugins(disable=["evalkit-rival"])))) == 12


def test_a_tie_names_both_readers_and_the_option_that_settles_it(cli, add_plugin):
    for name in ("one", "two"):
        add_plugin(name, ACME.format(name=name))
    error = cli.error("ingest", write_lines("a.jsonl", ROWS))
    assert "between one (rows have nailed_it, probe) and two (" in error
    assert "--format" in error
    assert cli.json("ingest", "a.jsonl", "--format", "two")["runs"][0]["format"] == "two"


def test_a_plugin_that_is_switched_off_is_never_imported(cli, add_plugin):
    add_plugin("acme", "open('imported', 'w').close()\n" + dedent(ACME.format(name="acme")))
    Path("evalkit.toml").write_text('disable_plugins = ["acme"]')
    assert listed(cli)["acme"]["status"] == "disabled"
    assert "acme (evalkit-acme 1.0) is switched off" in cli.error("show", BASIC, "--format", "acme")
    assert not Path("imported").exists()

    plugins = listed(cli, env={"EVALKIT_DISABLE_PLUGINS": "promptfoo, generic"})
    assert {name for name, p in plugins.items() if p["status"] != "ok"} == {"promptfoo", "generic"}
    assert Path("imported").exists()


def test_one_name_to_switch_off_is_not_searched_for_others():
    assert [plugin.name for plugin in Plugins(disable="generic-duckdb") if plugin.disabled] == []


def test_a_third_party_command_gets_the_shared_options_and_settings(cli, add_plugin):
    code = """
        import click
        from evalkit import cli

        @click.command()
        @cli.store_option("evalkit.duckdb")
        def count(store):
            if not store.runs():
                raise EvalkitError("nothing to count")
            cli.print_json(sum(run.results for run in store.runs()))

        @hookimpl
        def evalkit_commands():
            yield Command("count", f"{__name__}:count", "Count the results.")
            yield Command("lost", "left_pad:main")
            yield Command("plain", "json:loads")
    """
    add_plugin("count", code)
    Path("evalkit.toml").write_text('store = "team.duckdb"')
    assert "Count the results." in cli("--help").stdout
    assert "nothing to count" in cli.error("count")
    evalkit.ingest(BASIC, "team.duckdb")
    assert json.loads(cli("count").stdout) == 12

    lost, plain = listed(cli)["count"]["problems"]
    assert "command lost failed to load from left_pad:main: ModuleNotFoundError" in lost
    assert "not a click command" in plain
    assert lost in cli.error("lost")


def test_a_reader_that_raises_mid_file_is_named_and_stores_nothing(cli, add_plugin):
    add_plugin("acme", ACME.format(name="acme").replace('row["probe"]', 'row["probe"].strip()'))
    write_lines("a.jsonl", [*ROWS, {"probe": None, "nailed_it": True}])
    error = cli.error("ingest", "a.jsonl", "--skip-invalid")
    assert "a.jsonl:3:1: reader acme failed: AttributeError" in error
    assert "plugin_acme.py:5" in error
    assert not Path("evalkit.duckdb").exists()


def test_reading_imports_neither_the_database_nor_the_command_line():
    code = (
        "import sys, evalkit, evalkit.testing;"
        f"print(len(list(evalkit.read({str(BASIC)!r}))),"
        "*{'duckdb', '_duckdb', 'click', 'pytest'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["12"]


class Acme:
    @evalkit.hookimpl
    def evalkit_readers(self):
        def to_result(row):
            return evalkit.Result(evalkit.Case(row["probe"]), passed=row["nailed_it"])

        yield evalkit.line_reader("acme", to_result, fields=["probe"])


def test_a_plugin_registered_in_process_belongs_to_its_own_registry_alone():
    plugins = Plugins()
    plugins.register(Acme())
    [added] = evalkit.ingest(write_lines("a.jsonl", ROWS), "runs.duckdb", plugins=plugins).runs
    assert (added.run.format, added.run.passed, added.run.failed) == ("acme", 1, 1)
    with pytest.raises(PluginError, match="there is no reader 'acme'"):
        list(evalkit.read("a.jsonl", Options(format="acme")))


def test_a_registry_can_start_empty_and_refuses_a_broken_plugin():
    plugins = Plugins(installed=False)
    plugins.register(Acme())
    with pytest.raises(PluginError, match="plugin json cannot be registered: it has no function"):
        plugins.register(json)
    assert [reader.name for reader in plugins.all(Reader)] == ["acme"]

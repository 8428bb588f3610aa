import pytest

import evalkit
from evalkit import Case, Result, System
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.history.cases import case_history

ORDERS = {"refund": ("A-1", "fr"), "refund, late": ("A-10", "fr"), "delivery": ("A-10", "de")}


def night(output="Yes.", system=None, **grade):
    results = [
        Result(
            Case(description=name, vars={"order": order, "lang": lang, "q": f'On "{name[::-1]}"'}),
            system or System("bot"),
            output=output,
            **(grade or {"passed": True}),
        )
        for name, (order, lang) in ORDERS.items()
    ]
    [added] = evalkit.ingest(results, "evalkit.duckdb", evalkit.Options(suite="s")).runs
    return added.run.id


def follow(text):
    with open_workspace(None, "evalkit.duckdb") as workspace:
        return case_history(workspace, workspace.runs, text)


def test_a_case_is_found_by_its_vars():
    night()
    wanted = {"a-1": "refund", "lang=de": "delivery", "order=A-10, lang=fr": "refund, late"}
    wanted['"yreviled'] = "delivery"
    assert {text: follow(text).case for text in wanted} == wanted
    with pytest.raises(evalkit.EvalkitError, match="2 cases match"):
        follow("lang=fr")


def test_the_break_has_the_outputs_and_what_changed_in_the_system(cli):
    def system(temperature, tone):
        return System("bot", template=f"Be {tone}. {{{{q}}}}", config={"temperature": temperature})

    preamble = "We have looked into it. " * 120
    night(preamble + "Yes.", system(0, "kind"))
    night(None, system(1, "kind"), error="timeout")
    broke = night(preamble + "No.", system(1, "curt"), passed=False)
    shown = cli("history", "--case", "delivery").stdout
    assert f"When it broke, in run {broke}:\n  system: temperature: 0 → 1\n" in shown
    assert "system: prompt: 'Be kind. {{q}}' → 'Be curt. {{q}}'" in shown
    assert "  - Yes.\n  + No.\n" in shown


def test_a_case_is_followed_to_the_model_that_replaced_its_own():
    night(system=System("small"))
    broke = night("No.", System("large"), passed=False)
    [system] = follow("delivery").systems
    assert (system.system, system.first_broke) == ("large", broke)
    assert system.setbacks[0].system_changes == ["name: small → large"]


def test_models_that_take_turns_stay_apart():
    for n, name in enumerate("abab"):
        night(f"Night {n}", System(name), passed=name == "a")
    assert [(s.system, s.first_broke) for s in follow("delivery").systems] == [
        ("a", None),
        ("b", None),
    ]


def test_without_verdicts_the_furthest_fall_is_shown():
    ids = [night(f"Night {n}", score=score) for n, score in enumerate([0.9, 0.85, 0.3, 0.4])]
    [setback] = follow("delivery").systems[0].setbacks
    assert (setback.run, setback.output_before, setback.output) == (ids[2], "Night 1", "Night 2")

"""Each rule passes a sound resolver, and catches one that has just that fault."""

from pathlib import Path

import pytest

from evalkit import (
    CaseId,
    Resolver,
    SystemId,
)
from evalkit.testing import ContractError, check_resolver
from support import BASIC, assert_only, broken_by, install


def by_id(case):
    return CaseId(case.id)


def in_order_of_sight(draft):
    return [CaseId(str(number)) for number in range(len(draft.sightings))]


def systems_in_order_of_sight(sources):
    return [SystemId(f"system {n}", str(n), ((0, s),)) for n, s in enumerate(sources[0])]


def one_system(sources):
    return [SystemId("all", "0", tuple((0, system) for system in sources[0]))]


def test_a_sound_resolver_passes():
    assert broken_by(check_resolver, Resolver("mine", by_id)) == {}


@pytest.mark.parametrize(
    ("resolver", "rule", "cause"),
    [
        (Resolver("mine", lambda _: CaseId("same")), "separates", "4 cases"),
        (Resolver("mine", by_id, identify_systems=one_system), "separates", "2 systems"),
        (Resolver("mine", by_id, in_order_of_sight), "order", "another order"),
        (Resolver("mine", by_id, None, systems_in_order_of_sight), "order", "another order"),
    ],
)
def test_a_faulty_resolver_breaks_its_rule(resolver, rule, cause):
    assert_only(broken_by(check_resolver, resolver), rule, cause)


def test_a_resolver_is_tried_on_the_samples_too():
    resolver = Resolver("mine", lambda case: CaseId(case.metadata["topic"]))
    assert_only(broken_by(check_resolver, resolver, BASIC), "order", BASIC.name)


@pytest.mark.parametrize("key", ["hash(case.id)", "seen.setdefault(case.id, len(seen))"])
def test_an_installed_resolver_must_give_the_same_keys_in_a_new_process(key, tmp_path, monkeypatch):
    module = f"unsteady_{key[:4]}"
    install(tmp_path, "unsteady", {"unsteady": module})
    Path(f"{module}.py").write_text(
        "from evalkit import CaseId, Resolver, hookimpl\n"
        "seen = {}\n"
        f"resolver = Resolver('unsteady', lambda case: CaseId(str({key})))\n"
        "evalkit_resolvers = hookimpl(lambda: [resolver])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ContractError) as caught:
        check_resolver("unsteady")
    assert_only(caught.value.broken, "stable", "another ingest gives other keys")

"""The default identity resolver."""

from collections.abc import Iterator

from evalkit import Resolver, hookimpl
from evalkit_plugins.identity.keys import identify_case
from evalkit_plugins.identity.systems import identify_systems
from evalkit_plugins.identity.whole_run import settle_cases


@hookimpl
def evalkit_resolvers() -> Iterator[Resolver]:
    yield Resolver(
        "default",
        identify_case,
        settle_cases,
        identify_systems,
        summary="Cases by their vars, id or input; systems by their column",
    )

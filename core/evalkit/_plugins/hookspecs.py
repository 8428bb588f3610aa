"""The hooks. Each is called once, when its plugin is loaded; no row passes through them."""

from collections.abc import Iterable

import pluggy

from evalkit._plugins.descriptors import Command, Reader, Resolver, StoreType

PROJECT = "evalkit"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def evalkit_readers() -> Iterable[Reader]:  # type: ignore[empty-body]
    """Yield the formats that the plugin reads.

    @evalkit.hookimpl
    def evalkit_readers():
        yield evalkit.line_reader("acme", to_result, fields=["probe", "nailed_it"])
    """


@hookspec
def evalkit_resolvers() -> Iterable[Resolver]:  # type: ignore[empty-body]
    """Yield ways to decide the identity of cases and systems.

    @evalkit.hookimpl
    def evalkit_resolvers():
        yield evalkit.Resolver("by-vars", lambda case: evalkit.CaseId(evalkit.digest(case.vars)))
    """


@hookspec
def evalkit_stores() -> Iterable[StoreType]:  # type: ignore[empty-body]
    """Yield kinds of store.

    @evalkit.hookimpl
    def evalkit_stores():
        yield evalkit.StoreType("folder", FolderStore)  # opens "folder:runs"
    """


@hookspec
def evalkit_commands() -> Iterable[Command]:  # type: ignore[empty-body]
    """Yield subcommands of `evalkit`.

    @evalkit.hookimpl
    def evalkit_commands():
        yield evalkit.Command("tally", "team_command:tally", "Count the stored runs.")
    """

"""The entry point of the `evalkit` program.

It is a package of its own so that it runs before `evalkit` is imported, which takes long enough for
Ctrl-C to arrive. Until there is something to clean up, Ctrl-C simply ends the process.
"""

import gc
import signal


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # importing makes no garbage
    from evalkit import cli

    gc.enable()
    cli.main()

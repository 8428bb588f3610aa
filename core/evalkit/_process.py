"""Settings for the processes that are evalkit's own: the command line's, and its workers."""

import gc


def tune_process() -> None:
    gc.set_threshold(200_000)  # rows make many objects and no cycles
    bytes(30 << 20)  # freeing a large block stops glibc from handing back memory after each span

"""Source code can be parsed on several threads at once."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

from hillcar_tui.common.syntax_trees import parse_module

STATEMENT_COUNT = 200
SOURCE = "x = (1 + (2 + (3 + y)))\n" * STATEMENT_COUNT


def release_interpreter_lock(phase, info):
    time.sleep(0.0001)


def test_parse_module_with_thread_switches_during_collection_returns_every_tree():
    gc.callbacks.append(release_interpreter_lock)
    try:
        with ThreadPoolExecutor(4) as executor:
            trees = list(executor.map(parse_module, [SOURCE] * 12))
    finally:
        gc.callbacks.remove(release_interpreter_lock)

    assert [len(tree.body) for tree in trees] == [STATEMENT_COUNT] * 12

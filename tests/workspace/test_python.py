"""Gates and the catalog parse code in several threads at once."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

from workbench.workspace.formats.python import parse_expression, parse_module


def test_threads_that_switch_in_mid_parse_do_not_disturb_each_other():
    def switch(*_):
        time.sleep(0)

    def parse(depth):
        if depth:
            return parse(depth - 1)
        numbers = parse_expression(str([[n] for n in range(500)])).elts
        return len(parse_module("x = [1]\n" * 500).body), len(numbers)

    gc.callbacks.append(switch)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(parse, range(20))) == {(500, 500)}
    finally:
        gc.callbacks.remove(switch)

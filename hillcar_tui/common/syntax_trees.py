"""A thread-safe `ast.parse`."""

import ast
import threading

# Before Python 3.11.8 and 3.12.2, concurrent calls share a recursion counter and can raise SystemError.
_parse_lock = threading.RLock()


def parse_module(source: str, file_name: str = "<unknown>") -> ast.Module:
    with _parse_lock:
        return ast.parse(source, file_name)


def parse_expression(source: str) -> ast.Expression:
    with _parse_lock:
        return ast.parse(source, mode="eval")

"""Infers the role of a variable from its name."""

import re
from collections.abc import Container, Mapping

NameTokens = tuple[str, ...]


def tokenize_name(name: str) -> NameTokens:
    """Split `name` into lowercase tokens: result.xDot_hist2 gives result, x, dot, hist and 2."""
    return tuple(token.lower() for token in re.findall(r"[A-Z]+[a-z]*|[^\W\d_A-Z]+|\d+", name))


def strip_struct_prefix(name: str) -> str:
    """Return the last component of a dotted `name`."""
    return name.rpartition(".")[2]


def infer_role(name: str, aliases_by_role: Mapping[str, Container[str]]) -> tuple[str | None, NameTokens]:
    """Return the role whose alias covers the most tokens of `name`, or None, and the remaining tokens."""
    struct_name, _, field_name = name.rpartition(".")
    tokens = tokenize_name(field_name)
    for length in range(len(tokens), 0, -1):
        for start in range(len(tokens) - length + 1):
            end = start + length
            for role, aliases in aliases_by_role.items():
                if "".join(tokens[start:end]) in aliases:
                    return role, (*tokenize_name(struct_name), *tokens[:start], *tokens[end:])
    return None, tokenize_name(name)

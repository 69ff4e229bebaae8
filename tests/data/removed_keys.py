"""The JSON keys that earlier releases printed, and that the changelog lists as removed."""

REMOVED_KEYS = {
    "worksheet water-park": {"settings", "policies", "answers", "updates"},
    "worksheet pacman": {
        "settings",
        "start",
        "action",
        "reward",
        "next",
        "estimate",
        "difference",
        "weights",
    },
}


def drop_removed_keys(command, output):
    removed_keys = REMOVED_KEYS.get(" ".join(command.split()[:2]), set())
    return {key: value for key, value in output.items() if key not in removed_keys}

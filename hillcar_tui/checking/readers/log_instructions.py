"""The code that a student adds to a script to write an update log."""

from pathlib import Path

PYTHON_SUFFIXES = (".npy", ".npz", ".py", ".ipynb", ".pkl", ".pickle")


def format_log_instructions(path: Path) -> list[str]:
    """Return instructions for writing an update log, in Python or MATLAB by the suffix of `path`."""
    if path.suffix.lower() in PYTHON_SUFFIXES:
        open_statement = "log = open('log.csv', 'w')"
        write_statement = "print(episode, x, xdot, u, Q[i, j, a], sep=',', file=log)"
    else:
        open_statement = "fid = fopen('log.csv', 'w')"
        write_statement = r"fprintf(fid, '%d,%.17g,%.17g,%d,%.17g\n', episode, x, xdot, u, Q(i,j,a));"
    return [
        f"An update log would show the first wrong update. Start with {open_statement}, "
        "and after each update run:",
        write_statement,
        "Then check log.csv. Its header line, which may be left out, is episode,x,xdot,u,q_new.",
    ]

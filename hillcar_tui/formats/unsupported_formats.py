"""Detects unsupported file formats, and explains how to save a supported one."""

from pathlib import Path

NUMPY_SAVE_COMMAND = "np.savez('work.npz', Q=Q, u=u, x=x, xdot=xdot)"
MATLAB_SAVE_COMMAND = "save('work.mat', '-v7')"

PICKLE_MESSAGE = f"a pickle can run code, so it is never opened; save plain arrays with {NUMPY_SAVE_COMMAND}"
OBJECT_ARRAY_MESSAGE = (
    f"a dict or a ragged list is pickled, and is never opened; save plain arrays with {NUMPY_SAVE_COMMAND}"
)
OCTAVE_TEXT_MESSAGE = f"Octave's text format cannot be read; in Octave use {MATLAB_SAVE_COMMAND}"
HDF5_MESSAGE = f"a version 7.3 .mat file cannot be read; in MATLAB use {MATLAB_SAVE_COMMAND}"
MATLAB_TABLE_MESSAGE = "a MATLAB table or object cannot be read; save it with writetable(T, 'work.csv')"
MATLAB_SCRIPT_MESSAGE = (
    f"check never runs code; end the script with {MATLAB_SAVE_COMMAND}, and check that file"
)

MESSAGES_BY_SUFFIX = {
    ".py": (
        "check never runs code; hillcar watch runs a script and checks it, "
        f"or end it with {NUMPY_SAVE_COMMAND}"
    ),
    ".ipynb": f"check never runs code; end the notebook with {NUMPY_SAVE_COMMAND}, and check that file",
    ".m": MATLAB_SCRIPT_MESSAGE,
    ".mlx": MATLAB_SCRIPT_MESSAGE,
    ".pkl": PICKLE_MESSAGE,
    ".pickle": PICKLE_MESSAGE,
}
MESSAGES_BY_SIGNATURE = {
    b"MATLAB 7.3": HDF5_MESSAGE,
    b"\x89HDF": HDF5_MESSAGE,
    b"# Created by Octave": OCTAVE_TEXT_MESSAGE,
    b"# name: ": OCTAVE_TEXT_MESSAGE,
    b"Octave-1-": f"Octave's binary format cannot be read; in Octave use {MATLAB_SAVE_COMMAND}",
    **{bytes([0x80, protocol]): PICKLE_MESSAGE for protocol in range(2, 6)},
}


def get_unsupported_format_reason(path: Path, data: bytes) -> str | None:
    """Return an error message if the suffix of `path` or the signature of `data` is unsupported, or None."""
    if message := MESSAGES_BY_SUFFIX.get(path.suffix.lower()):
        return message
    for signature, message in MESSAGES_BY_SIGNATURE.items():
        if data.startswith(signature):
            return message
    return None

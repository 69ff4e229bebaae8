"""Splits the terminal's input bytes into characters, complete escape sequences and pastes.

The network may split a sequence anywhere and delay the remainder for any time, so a partial sequence is
buffered until it is complete. Only a lone ESC is ambiguous. The caller times it out with `flush_escape`.
"""

import codecs
import re
from typing import NamedTuple

ESC = "\x1b"
ESC_BYTE = b"\x1b"
CTRL_C = "\x03"
PASTE_START = "\x1b[200~"
PASTE_END = "\x1b[201~"

COMPLETE_SEQUENCE_PATTERN = re.compile(
    rb"""\x1b(?:
        \[M[\x00\x20-\xff]{3}             # an X10 mouse report: three raw bytes, 0 if out of range
      | \[\[[A-E]                         # the Linux console's function keys
      | \[\d+\$                           # rxvt's shifted keys
      | \[(?![M\[])[ -?]*[@-~]            # any other control sequence
      | O\d?[A-Za-z]                      # the keypad, and F1 to F4
      | (?:\]\d|P[>!])[ -~\x80-\xff]*(?:\x07|\x1b\\)    # an OSC or DCS reply to another program's query
    )""",
    re.VERBOSE,
)
PARTIAL_SEQUENCE_PATTERN = re.compile(
    rb"""\x1b(?:
        \[M[\x00\x20-\xff]{0,2} | \[\[ | \[[ -?]* | O\d? | [\]P] | (?:\]\d|P[>!])[ -~\x80-\xff]*\x1b?
    )?""",
    re.VERBOSE,
)
MAX_SEQUENCE_LENGTH = 1024
"""No terminal sends a longer sequence. The limit stops corrupt input from consuming every later key."""
THREE_BYTE_FINAL_BYTES = b"ABCDFHIOPQRSZ"
"""The final bytes of the standard three-byte sequences."""
CURSOR_REPLY_PATTERN = re.compile(r"\x1b\[\d+;\d+R")
URXVT_MOUSE_PATTERN = re.compile(rb"\x1b\[(\d+);(\d+);(\d+)M")
X10_MOUSE_PREFIX = b"\x1b[M"
X10_OFFSET = 32
"""Legacy mouse reports add this to each value."""
X10_EVENT_MASK = 0b1100011
"""The button, motion and wheel bits of a mouse report, without the modifier keys."""
X10_RELEASE = 3


class PasteToken(NamedTuple):
    text: str


InputToken = str | PasteToken
"""One character, one complete escape sequence, or a bracketed paste."""


class InputDecoder:
    def __init__(self) -> None:
        self._utf8_decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        self._partial_sequence = b""
        self._paste_buffer: list[str] | None = None
        self._tokens: list[InputToken] = []
        self._was_escape_emitted = False
        """The last ESC was emitted as the Escape key, but the remainder of a sequence may still follow."""
        self._is_sequence_resumed = False
        """The ESC of `_partial_sequence` has already been emitted as the Escape key."""

    @property
    def has_ambiguous_escape(self) -> bool:
        """Whether the buffer is a lone ESC, which is either the Escape key or the start of a sequence."""
        return self._partial_sequence == ESC_BYTE and self._paste_buffer is None

    def decode_bytes(self, data: bytes) -> list[InputToken]:
        """Return the tokens that `data` completes."""
        for index in range(len(data)):
            self._process_byte(data[index : index + 1])
        tokens = self._tokens
        self._tokens = []
        return tokens

    def flush_escape(self) -> list[InputToken]:
        """Return an ambiguous ESC, if there is one, as the Escape key."""
        if not self.has_ambiguous_escape:
            return []
        self._partial_sequence = b""
        self._was_escape_emitted = True
        return [ESC]

    def _process_byte(self, byte: bytes) -> None:
        if self._partial_sequence:
            self._extend_sequence(byte)
        elif byte == ESC_BYTE:
            self._utf8_decoder.reset()
            self._partial_sequence = byte
            self._is_sequence_resumed = False
        elif self._was_escape_emitted and byte in b"[O":
            self._partial_sequence = ESC_BYTE + byte
            self._is_sequence_resumed = True
            self._was_escape_emitted = False
        else:
            for character in self._utf8_decoder.decode(byte):
                self._emit_character(character)

    def _extend_sequence(self, byte: bytes) -> None:
        sequence = self._partial_sequence + byte
        if COMPLETE_SEQUENCE_PATTERN.fullmatch(sequence):
            if self._is_sequence_resumed and len(sequence) == 3 and byte not in THREE_BYTE_FINAL_BYTES:
                self._abort_sequence(byte)
            else:
                self._partial_sequence = b""
                self._emit_sequence(_normalize_sequence(sequence))
        elif len(sequence) <= MAX_SEQUENCE_LENGTH and PARTIAL_SEQUENCE_PATTERN.fullmatch(sequence):
            self._partial_sequence = sequence
        else:
            self._abort_sequence(byte)

    def _abort_sequence(self, byte: bytes) -> None:
        """End a sequence that `byte` cannot continue. Emit up to 2 bytes as keys; discard a longer one."""
        sequence = self._partial_sequence
        self._partial_sequence = b""
        if len(sequence) <= 2:
            key_bytes = sequence[1:] if self._is_sequence_resumed else sequence
            for character in key_bytes.decode():
                self._emit_character(character)
            # A proxy may have inserted a cursor reply between an ESC and the remainder of its sequence.
            self._was_escape_emitted = sequence == byte == ESC_BYTE and self._paste_buffer is None
        elif sequence.endswith(ESC_BYTE):
            self._process_byte(ESC_BYTE)
        self._process_byte(byte)

    def _emit_character(self, character: str) -> None:
        self._was_escape_emitted = False
        if character == CTRL_C:
            self._paste_buffer = None  # Nothing else terminates a paste whose PASTE_END was lost.
        if self._paste_buffer is None:
            self._tokens.append(character)
        elif character not in (ESC, "\0"):
            self._paste_buffer.append(character)

    def _emit_sequence(self, sequence: str) -> None:
        if CURSOR_REPLY_PATTERN.fullmatch(sequence):
            self._tokens.append(sequence)
            return
        self._was_escape_emitted = False
        is_osc_or_dcs = sequence[1] in "]P"
        if self._paste_buffer is not None:
            if sequence == PASTE_END:
                self._tokens.append(PasteToken("".join(self._paste_buffer)))
                self._paste_buffer = None
        elif sequence == PASTE_START:
            self._paste_buffer = []
        elif sequence != PASTE_END and not is_osc_or_dcs:
            self._tokens.append(sequence)


def _normalize_sequence(sequence: bytes) -> str:
    """Decode `sequence`. Convert X10 and urxvt mouse reports to SGR, the only format that Textual parses."""
    if sequence.startswith(X10_MOUSE_PREFIX):
        button, column, row = (byte - X10_OFFSET for byte in sequence.removeprefix(X10_MOUSE_PREFIX))
    elif match := URXVT_MOUSE_PATTERN.fullmatch(sequence):
        button, column, row = map(int, match.groups())
        button -= X10_OFFSET
    else:
        return sequence.decode(errors="replace")
    if button & X10_EVENT_MASK == X10_RELEASE:  # A legacy release report does not identify its button.
        return f"\x1b[<{button - X10_RELEASE};{column};{row}m"
    return f"\x1b[<{button};{column};{row}M"

"""Generates Pacman and ghost sprites of any size. A pixel is half a character high, so roughly square."""

from functools import lru_cache

import numpy as np

from hillcar_tui.common.types import Array

TRANSPARENT = 0
BODY = 1
EYE = 2
PUPIL = 3
MIN_SIZE = 4


@lru_cache(32)
def create_pacman_sprite(size: int, direction: tuple[int, int]) -> Array:
    """Return a `size` by `size` sprite whose mouth points along the row and column offset `direction`."""
    y, x = np.indices((size, size)) - (size - 1) / 2
    row_offset, column_offset = direction
    forward_distance = row_offset * y + column_offset * x
    lateral_distance = np.abs(column_offset * y + row_offset * x)
    is_body = np.hypot(y, x) <= size / 2 - 0.1
    if size == MIN_SIZE:
        is_body |= forward_distance > 0  # At this size, the disc has no pixels on either side of the mouth.
    is_mouth = lateral_distance < 0.75 * (forward_distance + 0.4)
    return np.where(is_body & ~is_mouth, BODY, TRANSPARENT)


@lru_cache(32)
def create_ghost_sprite(size: int) -> Array:
    """Return a `size` by `size` sprite with a round top, a serrated bottom edge and two eyes."""
    row, column = np.indices((size, size))
    centre = (size - 1) / 2
    is_in_disc = np.hypot(row - centre, column - centre) <= size / 2 - 0.1
    pixels = np.where((row >= centre) | is_in_disc, BODY, TRANSPARENT)

    edge_distance = np.minimum(column, size - 1 - column)
    cutout_size = max(size // 7, 1)
    is_cutout = (row >= size - cutout_size) & (edge_distance // cutout_size % 2 == 1)
    pixels[is_cutout] = TRANSPARENT

    eye_size = max(size // 4, 1)
    eye_top = size // 3
    eye_bottom = eye_top + eye_size
    eye_inset = max(round((size - 2 * eye_size) / 3), 1)
    for left in (eye_inset, size - eye_inset - eye_size):
        pixels[eye_top:eye_bottom, left : left + eye_size] = EYE
        if eye_size > 1:
            pixels[eye_top + eye_size // 2 : eye_bottom, left + eye_size // 2 : left + eye_size] = PUPIL
    return pixels

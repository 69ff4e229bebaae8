"""The bundled reference tables load only with the lists and settings that they were trained with."""

import numpy as np
import pytest

from hillcar_tui.checking.q_table import reference_data, reference_fingerprint
from hillcar_tui.checking.q_table.faulty_learner import PROGRAM_VARIANTS
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS

load_uncached_reference = reference_data.load_bundled_reference.__wrapped__


def test_load_bundled_reference_with_current_code_covers_every_interpretation():
    assert list(load_uncached_reference().baselines) == list(range(len(VALID_INTERPRETATIONS)))


@pytest.mark.parametrize(
    ("list_name", "items", "changed_key"),
    [
        ("PROGRAM_VARIANTS", PROGRAM_VARIANTS, "forms"),
        ("VALID_INTERPRETATIONS", VALID_INTERPRETATIONS, "readings"),
    ],
)
def test_load_bundled_reference_with_reordered_list_raises(monkeypatch, list_name, items, changed_key):
    monkeypatch.setattr(reference_fingerprint, list_name, [items[1], items[0], *items[2:]])

    with pytest.raises(RuntimeError, match=f"different {changed_key}:"):
        load_uncached_reference()


def test_validate_fingerprint_with_changed_setting_raises():
    fingerprint = reference_fingerprint.create_fingerprint(reference_data.STORED_KEYS)
    fingerprint["settings"]["gamma"] = 0.9

    with pytest.raises(RuntimeError, match="different settings:"):
        reference_fingerprint.validate_fingerprint(fingerprint, reference_data.STORED_KEYS)


def test_load_bundled_reference_with_reordered_columns_raises(monkeypatch):
    monkeypatch.setitem(reference_data.STORED_KEYS, "usual", reference_data.STORED_KEYS["usual"][::-1])

    with pytest.raises(RuntimeError, match="different keys:"):
        load_uncached_reference()


def test_create_fingerprint_for_every_variant_gives_a_distinct_entry():
    entries = [
        repr(entry) for entry in reference_fingerprint.create_fingerprint(reference_data.STORED_KEYS)["forms"]
    ]

    assert len(set(entries)) == len(PROGRAM_VARIANTS)


def test_write_reference_then_load_round_trips(monkeypatch, tmp_path):
    original_reference = reference_data.load_bundled_reference()
    distributions = original_reference.reference_set.distributions[:3]
    path = tmp_path / "reference.npz.xz"
    reference_data.write_reference(
        path,
        distributions,
        [original_reference.baselines[0]],
        np.array([original_reference.optimal_actions[0]]),
    )
    monkeypatch.setattr(reference_data, "REFERENCE_PATH", path)

    loaded_reference = load_uncached_reference()

    np.testing.assert_equal(loaded_reference.reference_set.distributions, distributions)
    assert loaded_reference.baselines == {0: original_reference.baselines[0]}
    np.testing.assert_equal(loaded_reference.optimal_actions, {0: original_reference.optimal_actions[0]})

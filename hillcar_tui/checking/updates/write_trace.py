"""Collects the writes of a traced script, and selects those that are the updates of its Q-table."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.updates.checker import SAMPLE_UPDATE_COUNT
from hillcar_tui.checking.updates.diagnosis import EVIDENCE_WINDOW
from hillcar_tui.checking.updates.reporting import WriteSite, create_finding
from hillcar_tui.checking.updates.table_candidate import (
    CONCLUSIVE_TRANSITION_COUNT,
    FIT_UPDATE_COUNT,
    TableCandidate,
    TableSelection,
    TracedEntry,
)
from hillcar_tui.simulation.run_config import RunConfig

MAX_TABLE_NAMES = 6
MAX_INFERRED_BINS = 300
MIN_CONSTANT_WRITE_COUNT = 4
"""A statement that writes the same value at least this many times, and no other, is initialisation."""
MIN_TRAINING_WRITE_COUNT = 9
"""The write count from which a table's most frequent statement defines the training phase."""
HILL_ONLY_ADVICE = (
    "watch judges only the hill's car, with two actions and from the usual start. For another world, write "
    "an update log and give it to hillcar check."
)


class TraceResult(NamedTuple):
    finding: Finding
    summary: str
    """The finding's headline, without its verdict."""
    is_hill_world: bool
    """Whether the writes were checked as updates on the hill."""


class WriteTrace:
    """The writes that a script has reported so far."""

    def __init__(self, config: RunConfig, title: str) -> None:
        self.config = config
        self._title = title
        self._sites: list[WriteSite] = []
        self._entries: list[TracedEntry] = []
        self._writes = array("d")
        """The concatenated (entry index, new value) of each write."""
        self._best_candidate: TableCandidate | None = None
        self._ambiguous_table_names: list[str] = []
        self._site_count_at_selection = 0
        self._write_count_at_selection = 0
        self._checked_write_count = 0
        self._next_finality_check = SAMPLE_UPDATE_COUNT

    def append_records(
        self, sites: Sequence[WriteSite], entries: Sequence[tuple[Any, ...]], writes: list[float]
    ) -> None:
        self._sites += sites
        self._entries.extend(itertools.starmap(TracedEntry, entries))
        self._writes.fromlist(writes)

    @property
    def write_count(self) -> int:
        return len(self._writes) // 2

    @property
    def has_unchecked_writes(self) -> bool:
        return self.write_count > self._checked_write_count

    def is_verdict_final(self) -> bool:
        """Return whether more writes could no longer change the verdict."""
        if self.write_count < self._next_finality_check:
            return False
        # A check may read the whole trace, so geometric spacing keeps the total cost linear.
        self._next_finality_check = self.write_count + self.write_count // 4
        candidate = self._update_best_candidate()
        if candidate is None or candidate.update_count < SAMPLE_UPDATE_COUNT:
            return False
        _, transition_count = candidate.measure_fit()
        if transition_count < CONCLUSIVE_TRANSITION_COUNT:
            return False
        first_wrong_update = candidate.diagnose_updates(is_running=True).first_wrong_update
        return (
            first_wrong_update is not None and first_wrong_update + EVIDENCE_WINDOW < candidate.update_count
        )

    def find_updated_tables(self) -> list[str]:
        """Return the tables in which one statement rewrote an entry, which initialisation does not do."""
        write_counts = np.bincount(np.array(self._writes[::2]).astype(int))
        rewritten_indices = np.flatnonzero(write_counts > 1).tolist()
        return list(dict.fromkeys(self._entries[index].table_name for index in rewritten_indices))

    def check_writes(self, is_running: bool) -> TraceResult | None:
        """Check the writes so far. Return None if none of them resembles an update."""
        candidate = self._update_best_candidate()
        if candidate is None:
            return self._report_other_world()
        diagnosis = candidate.diagnose_updates(is_running)
        # A `wrong` diagnosis reproduces the values from the hill's rewards, perhaps under faulty equations.
        if not candidate.resembles_hill() and diagnosis.verdict != "wrong":
            return self._report_other_world()

        if len(self._ambiguous_table_names) > 1 and diagnosis.verdict != "right":
            advice = (
                f"The table could be {' or '.join(self._ambiguous_table_names)}: name it with --variable."
            )
            diagnosis = diagnosis._replace(reasons=[advice, *diagnosis.reasons])
        if diagnosis.verdict == "unrecognised" and diagnosis.evidence.source.mismatch_message is not None:
            advice = f"It may be that {self._title} is not the hill. {HILL_ONLY_ADVICE}"
            diagnosis = diagnosis._replace(reasons=[*diagnosis.reasons, advice])
        finding = create_finding(
            diagnosis,
            title=self._title,
            sites=self._sites,
            site_indices=candidate.site_indices,
            is_running=is_running,
        )
        finding = replace(finding, details=finding.details | {"variable": ",".join(candidate.table_names)})
        return TraceResult(finding, diagnosis.summary, is_hill_world=True)

    def _report_other_world(self) -> TraceResult | None:
        table_names = self.find_updated_tables()[:MAX_TABLE_NAMES]
        if not table_names:
            return None
        cause = f"{self._title} is not the hill, so its updates were not judged"
        lines = [
            f"Unrecognised: {cause}.",
            f"Its writes to {' and '.join(table_names)} do not follow the hill's car. If it is meant to be "
            "the hill, check its equations, its start and its grid (--bins).",
            HILL_ONLY_ADVICE,
        ]
        details: dict[str, object] = {"updates": 0, "variable": ",".join(table_names)}
        finding = Finding("unrecognised", lines, cause=cause, details=details)
        return TraceResult(finding, cause, is_hill_world=False)

    def _update_best_candidate(self) -> TableCandidate | None:
        """Return the best candidate, with every write so far. It is reselected until its sample is full."""
        self._checked_write_count = self.write_count
        site_count = len({entry.site_index for entry in self._entries})
        has_new_sites = site_count != self._site_count_at_selection
        candidate = self._best_candidate
        if candidate is not None and candidate.update_count >= SAMPLE_UPDATE_COUNT and not has_new_sites:
            candidate.read_new_writes()
        elif has_new_sites or self.write_count != self._write_count_at_selection:
            self._select_best_candidate()
            self._site_count_at_selection = site_count
            self._write_count_at_selection = self.write_count
        return self._best_candidate

    def _select_best_candidate(self) -> None:
        """Score the candidates, and store the best one and the names of all that match the car's cells."""
        scores = {}
        plausible_names = []
        for candidate in self._iterate_candidates():
            match_count, transition_count = candidate.measure_fit()
            capped_transition_count = min(transition_count, CONCLUSIVE_TRANSITION_COUNT)
            scores[candidate] = (capped_transition_count, match_count, transition_count)
            if transition_count >= CONCLUSIVE_TRANSITION_COUNT:
                plausible_names.append(" and ".join(candidate.table_names))
            if match_count >= FIT_UPDATE_COUNT:
                break
        self._best_candidate = max(scores, key=scores.__getitem__, default=None)
        self._ambiguous_table_names = list(dict.fromkeys(plausible_names))

    def _iterate_candidates(self) -> Iterator[TableCandidate]:
        """Yield a candidate for each grid, each table or pair of tables, and each possible action key."""
        update_sites = self._find_update_sites()
        entries_by_table = defaultdict[str, list[TracedEntry]](list)
        for entry in self._entries:
            if entry.site_index in update_sites:
                entries_by_table[entry.table_name].append(entry)
        table_names = sorted(entries_by_table, key=lambda name: -len(entries_by_table[name][0].keys))
        table_names = table_names[:MAX_TABLE_NAMES]
        table_groups = [*itertools.combinations(table_names, 1), *itertools.combinations(table_names, 2)]
        table_shapes = [entries_by_table[name][0].table_shape for name in table_names]

        for config in self._iterate_grid_configs(table_shapes):
            for table_group in table_groups:
                entries = [entry for name in table_group for entry in entries_by_table[name]]
                for selection in _iterate_selections(table_group, entries):
                    yield TableCandidate(self._entries, self._writes, selection, config)

    def _find_update_sites(self) -> set[int]:
        """Return the indices of the statements that may be learning updates.

        A statement is excluded as initialisation or post-processing if it always writes one value, or if it
        writes only before or only after its table's most frequent statement.
        """
        entry_indices, new_values = np.array(self._writes).reshape(-1, 2).T
        entry_sites = np.array([entry.site_index for entry in self._entries], int)
        write_sites = entry_sites[entry_indices.astype(int)]
        writes_by_site = {
            site: np.flatnonzero(write_sites == site) for site in np.unique(write_sites).tolist()
        }

        varying_sites = set()
        for site, write_indices in writes_by_site.items():
            distinct_values = np.unique(new_values[write_indices[:SAMPLE_UPDATE_COUNT]])
            if len(write_indices) < MIN_CONSTANT_WRITE_COUNT or len(distinct_values) > 1:
                varying_sites.add(site)
        eligible_sites = varying_sites or set(writes_by_site)
        sites_by_table = defaultdict[str, set[int]](set)
        for entry in self._entries:
            if entry.site_index in eligible_sites:
                sites_by_table[entry.table_name].add(entry.site_index)

        update_sites = set()
        for sites in sites_by_table.values():
            training_writes = max((writes_by_site[site] for site in sites), key=len)
            for site in sites:
                writes = writes_by_site[site]
                is_during_training = writes[0] <= training_writes[-1] and writes[-1] >= training_writes[0]
                if is_during_training or len(training_writes) < MIN_TRAINING_WRITE_COUNT:
                    update_sites.add(site)
        return update_sites

    def _iterate_grid_configs(self, table_shapes: Sequence[tuple[int, ...]]) -> Iterator[RunConfig]:
        """Yield `config`, and then, unless the user gave --bins, one for each grid in `table_shapes`."""
        yield self.config
        if "bins" in self.config.overrides:
            return
        grid_shapes = []
        for table_shape in table_shapes:
            state_axis_lengths = tuple(length for length in table_shape if length > 2)
            if len(state_axis_lengths) == 2:
                grid_shapes += [state_axis_lengths, state_axis_lengths[::-1]]
        for grid_shape in dict.fromkeys(grid_shapes):
            if grid_shape != self.config.settings.grid_shape and max(grid_shape) <= MAX_INFERRED_BINS:
                yield self.config.derive_config({"bins": grid_shape})


def _iterate_selections(table_names: tuple[str, ...], entries: list[TracedEntry]) -> Iterator[TableSelection]:
    """Yield the possible choices of statements and of an action key for the `entries` of `table_names`."""
    full_keys = [entry.full_key for entry in entries]
    key_length = len(full_keys[0])
    if any(len(key) != key_length for key in full_keys):
        return
    distinct_counts = [len(set(column)) for column in zip(*full_keys, strict=True)]

    site_indices = {entry.site_index for entry in entries}
    site_groups = [site_indices]
    if len(site_indices) > len(table_names):
        # An update may take two statements, and then the second one writes its result.
        site_groups.append({max(site_indices)})

    has_table_per_action = len(table_names) == 2
    action_key_indices = [0] if has_table_per_action else list(reversed(range(key_length)))
    for site_group, action_key_index in itertools.product(site_groups, action_key_indices):
        cell_key_count = key_length - len({0, action_key_index})  # Key 0 is the table's name.
        if distinct_counts[action_key_index] <= 2 and cell_key_count > 0:
            yield TableSelection(table_names, site_group, action_key_index)

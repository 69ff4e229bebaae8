"""Records the writes of a rewritten script, and finds the table of each. It runs in the child process."""

from __future__ import annotations

import ast
import numbers
import operator
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from hillcar_tui.checking.tracing.hillcar_rewriter import AssignmentRewriter
else:  # The child's Python need not have hillcar installed.
    from hillcar_rewriter import AssignmentRewriter

MAX_ENTRIES_PER_SITE = 100_000
"""A statement that writes more distinct entries than this is filling a log and not a table."""
MAX_TABLE_COUNT = 300
MAX_SEARCH_DEPTH = 5
MAX_SEARCH_LENGTH = 20_000
"""The maximum nesting depth and container length within which a table's rows are searched."""
MAX_ATTRIBUTE_DEPTH = 2
KeyPath = tuple[Any, ...]


class TableLocation(NamedTuple):
    """The position of a container within a table."""

    table_name: str
    key_path: KeyPath
    """The keys that lead from the table to the container."""
    table_shape: tuple[int, ...]


class TracedTarget(NamedTuple):
    """A proxy for a container that is one of several assignment targets, as Q is in `Q[s], t = new, 0`."""

    tracer: WriteTracer
    site: int
    container: Any

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.tracer.is_site_disabled[self.site]:
            self.container[key] = value
        else:
            self.tracer.write_item(self.site, value, self.container, key)


class WriteTracer:
    """The object that rewritten statements call. It assigns an index to each entry that each one writes.

    A site is the index of a rewritten statement.
    """

    # The templates in hillcar_rewriter.py reach these through the tracer, which needs no import.
    operator = operator
    TracedTarget = TracedTarget

    def __init__(
        self, script_directory: Path, max_write_count: int, cell_count: int, variable_names: list[str]
    ) -> None:
        """If `variable_names` is not empty, only those variables are searched for tables."""
        self._script_directory = script_directory
        self._remaining_write_count = max_write_count
        self._cell_count = cell_count
        self._variable_names = variable_names
        self.is_tracing = True
        self.is_site_disabled: list[bool] = []
        self.has_exceeded_table_limit = False

        self._writes: list[float] = []
        """The concatenated (entry index, new value) of each unsent write."""
        self._unsent_records: dict[str, list[Any]] = {
            "files": [],
            "sites": [],
            "entries": [],
            "writes": self._writes,
        }
        self._entry_indices: list[dict[Any, int]] = []
        """For each site, the entry index by (container id, key) or by (base array id, address, key)."""
        self._entry_count = 0
        self._table_count = 0
        self._tables: dict[str, Any] = {}
        self._locations: dict[int, tuple[Any, TableLocation]] = {}
        """Each known container and its location, by id. The reference prevents the id from being reused."""
        self._last_locations: dict[int, TableLocation] = {}
        """The location that each site last wrote to."""

    def compile_module(self, path: str) -> CodeType:
        """Compile the source file at `path`, with its assignments rewritten."""
        self._unsent_records["files"].append(path)
        source = decode_source(Path(path).read_bytes())
        rewriter = AssignmentRewriter(self.add_site, Path(path).name, source)
        tree = rewriter.visit(ast.parse(source, path))
        return compile(tree, path, "exec", dont_inherit=True)

    def is_user_file(self, path: str) -> bool:
        return (
            Path(path).is_relative_to(self._script_directory)
            and "site-packages" not in path
            and Path(path).parent != Path(__file__).parent
        )

    def add_site(self, file_name: str, line_number: int, text: str) -> int:
        """Register a rewritten statement, and return its index."""
        self._unsent_records["sites"].append((file_name, line_number, text))
        self.is_site_disabled.append(not self.is_tracing)
        self._entry_indices.append({})
        return len(self.is_site_disabled) - 1

    def stop_tracing(self) -> None:
        """Make every statement run in its original form, including those of modules imported later."""
        self.is_tracing = False
        for site in range(len(self.is_site_disabled)):
            self.is_site_disabled[site] = True

    def write_item(self, site: int, value: Any, container: Any, key: Any) -> None:
        """Execute `container[key] = value`, and record it."""
        try:
            entry_index = self._entry_indices[site][id(container), key]
            container[key] = value
            self._writes += entry_index, float(container[key])
        except (KeyError, TypeError):
            self._write_uncached_item(site, value, container, key)

    def _write_uncached_item(self, site: int, value: Any, container: Any, key: Any) -> None:
        entry_index = None
        with suppress(Exception):  # Any error here means that the statement does not write to a table.
            entry_index, normalized_key = self._register_entry(site, value, container, key)
        container[key] = value
        if entry_index is not None and isinstance(container[normalized_key], numbers.Real):
            self._writes += entry_index, float(container[normalized_key])
        else:
            self.is_site_disabled[site] = True

    def _register_entry(self, site: int, value: Any, container: Any, key: Any) -> tuple[int, Any]:
        """Return the index of `container[key]`, and its normalized key. Raise LookupError if in no table."""
        entry_indices = self._entry_indices[site]
        keys = _flatten_key(key)
        base = _get_base(container)
        is_array = is_numpy_array(container)
        is_copy = False
        address = 0
        if is_array:
            keys = tuple(map(operator.mod, keys, container.shape))
            key = keys
            # A script that copies its table at every step would be slowed by a search for each copy.
            is_copy = (
                base is container and self._table_count >= MAX_TABLE_COUNT and id(base) not in self._locations
            )
            if is_copy:
                array_key = (0, 0, key)
            else:  # Each indexing creates a new view object, so a view is identified by its address.
                address = _get_address(container)
                array_key = (id(base), address, key)
            if array_key in entry_indices:
                return entry_indices[array_key], key

        if is_copy:
            owner_container = container
            location = self._last_locations[site]
        else:
            owner_container, location = self._locations.get(id(base)) or self._locate_container(base)
        self._last_locations[site] = location
        if address:
            keys = _convert_view_indices(container, keys, owner_container)
        key_path = location.key_path + keys
        is_single_row = (
            len(key_path) < 2 and len(owner_container) != self._cell_count and not isinstance(container, dict)
        )
        if is_single_row or len(entry_indices) > MAX_ENTRIES_PER_SITE:
            raise LookupError(key)

        old_value = container.get(key, 0.0) if isinstance(container, dict) else container[key]
        has_integer_type = isinstance(value, numbers.Integral) or (is_array and container.dtype.kind in "iu")
        entry = (
            site,
            location.table_name,
            key_path,
            location.table_shape,
            float(old_value),
            has_integer_type,
        )
        self._unsent_records["entries"].append(entry)
        entry_index = self._entry_count
        self._entry_count += 1
        if is_array:
            entry_indices[array_key] = entry_index
        if container is owner_container and not is_copy:
            entry_indices[id(container), key] = entry_index
        return entry_index, key

    def _locate_container(self, container: Any) -> tuple[Any, TableLocation]:
        """Find the table that holds `container`, among the known tables and then among the variables.

        The table is the outermost object that holds it. Raise LookupError if there is none.
        """
        for variables in (list(self._tables.items()), self.iterate_variables(sys._getframe())):
            matches = []
            for name, table in variables:
                containers = list(_iterate_containers(table, ()))
                ranks = [
                    (len(key_path), getattr(nested_container, "size", 0))
                    for key_path, nested_container in containers
                    if _get_base(nested_container) is container
                ]
                if ranks:
                    matches.append((max(ranks), name, table, containers))
            if not matches:
                continue
            if self._table_count >= MAX_TABLE_COUNT:
                self.has_exceeded_table_limit = True
                continue
            _, name, table, containers = max(matches, key=operator.itemgetter(0))
            self._register_table(name, table, containers)
            return self._locations[id(container)]
        raise LookupError(id(container))

    def _register_table(self, name: str, table: Any, containers: list[tuple[KeyPath, Any]]) -> None:
        if self._tables.get(name) is not table:
            self._table_count += 1
        self._tables[name] = table
        shape = _get_shape(table)
        for key_path, container in containers:
            base_id = id(_get_base(container))
            if base_id not in self._locations:
                self._locations[base_id] = (container, TableLocation(name, key_path, shape))

    def iterate_variables(self, frame: FrameType | None) -> Iterator[tuple[str, Any]]:
        """Yield the globals, then the locals from the outermost call to `frame`, then their attributes."""
        stack = [stack_frame for stack_frame, _ in traceback.walk_stack(frame)]
        user_frames = [
            stack_frame
            for stack_frame in reversed(stack)
            if self.is_user_file(stack_frame.f_code.co_filename)
        ]
        namespaces = [vars(sys.modules["__main__"])]
        namespaces += [user_frame.f_globals for user_frame in user_frames]
        namespaces += [user_frame.f_locals for user_frame in user_frames]
        distinct_namespaces = {id(namespace): namespace for namespace in namespaces}

        queue: list[tuple[str, Any]] = []
        for namespace in distinct_namespaces.values():
            queue += namespace.items()
        for name, value in queue:  # The loop appends attributes to the queue.
            if name.startswith("__") or name.count(".") > MAX_ATTRIBUTE_DEPTH:
                continue
            if self._is_requested_variable(name):
                yield name, value
            for attribute in self._list_user_attributes(value):
                queue.append((f"{name}.{attribute}", getattr(value, attribute, None)))

    def _is_requested_variable(self, name: str) -> bool:
        """Return whether a requested name is a suffix of the dotted `name`, or its `self.` form."""
        if not self._variable_names:
            return True
        self_name = f"self.{name.rpartition('.')[2]}"
        return any(
            f".{name}".endswith(f".{requested_name}") or requested_name == self_name
            for requested_name in self._variable_names
        )

    def _list_user_attributes(self, value: Any) -> list[str]:
        """Return the attribute names of `value` if it is a user's class or object, or a SimpleNamespace."""
        value_class = value if isinstance(value, type) else type(value)
        module_path = getattr(sys.modules.get(value_class.__module__), "__file__", None) or "/"
        if self.is_user_file(module_path) or value_class.__name__ == "SimpleNamespace":
            return [*getattr(value, "__dict__", ()), *getattr(value_class, "__slots__", ())]
        return []

    def take_unsent_records(self) -> dict[str, list[Any]]:
        """Remove and return the records since the previous call. The script may append more concurrently.

        The lists are taken in reverse, so no write is sent before its entry, and no entry before its site.
        """
        records = {}
        for kind, unsent_records in reversed(self._unsent_records.items()):
            record_count = len(unsent_records)
            records[kind] = unsent_records[:record_count]
            del unsent_records[:record_count]
        self._remaining_write_count -= len(records["writes"]) // 2
        if self._remaining_write_count <= 0:
            self.stop_tracing()
        return records


def is_numpy_array(value: Any) -> bool:
    """Return whether `value` is an ndarray. It compares the type's name, since NumPy may not be installed."""
    return type(value).__name__ == "ndarray"


def _flatten_key(key: Any) -> KeyPath:
    """Return `key` as a flat tuple of built-in scalars, which the parent process can unpickle."""
    if isinstance(key, tuple):
        return tuple(scalar for element in key for scalar in _flatten_key(element))
    if hasattr(key, "item"):
        key = key.item()
    if type(key) not in (int, float, bool, str):
        key = repr(key)
    return (key,)


def _get_base(container: Any) -> Any:
    """Return the owner of the memory of an array view, or else `container` itself."""
    if is_numpy_array(container) and container.base is not None:
        return container.base
    return container


def _get_address(array: Any) -> int:
    return array.__array_interface__["data"][0]


def _convert_view_indices(view: Any, indices: KeyPath, array: Any) -> KeyPath:
    """Return the indices in `array` of `view[indices]`. The two share memory."""
    byte_offset = _get_address(view) - _get_address(array) + sum(map(operator.mul, indices, view.strides))
    axes = zip(array.strides, array.shape)  # noqa: B905 (Python 3.9 has no `strict`)
    return tuple(byte_offset // stride % length for stride, length in axes)


def _iterate_containers(value: Any, key_path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Yield `value` if it is a container, and then each container within it, each with its key path."""
    if isinstance(value, (list, tuple, dict)):
        yield key_path, value
        if len(key_path) >= MAX_SEARCH_DEPTH or len(value) > MAX_SEARCH_LENGTH:
            return
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            if isinstance(item, (list, dict)) or is_numpy_array(item):
                yield from _iterate_containers(item, key_path + _flatten_key(key))
    elif is_numpy_array(value):
        yield key_path, value


def _get_shape(table: Any) -> tuple[int, ...]:
    if isinstance(table, (list, tuple)) and table:
        return len(table), *_get_shape(table[0])
    return tuple(getattr(table, "shape", ()))

"""The keys under which fields are stored in files, so that renaming a field does not change a format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

# Planners look their keys up at every checkpoint, and resolving annotations is slow.
_get_annotations: Callable[[type], dict[str, Any]] = cache(partial(get_type_hints, include_extras=True))


@dataclass(frozen=True)
class Key:
    """Declares a stored field, as in `step_count: Annotated[int, Key("steps")]`."""

    name: str | None
    """The key in a file. Changing it needs a migration. None declares that the field is not stored."""


def _find_key(annotation: Any) -> Key | None:
    """Return the `Key` in a type annotation, or None if it declares none."""
    metadata = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return next((item for item in metadata if isinstance(item, Key)), None)


def get_stored_keys(owner: type, *, should_skip_unkeyed: bool = False) -> Mapping[str, str]:
    """Return the key of each stored field of the class `owner`, by field name.

    Raise TypeError if two fields share a key, or if a field has no `Key` and `should_skip_unkeyed` is false.
    """
    keys: dict[str, str] = {}
    for field_name, annotation in _get_annotations(owner).items():
        key = _find_key(annotation)
        if key is None and not should_skip_unkeyed:
            raise TypeError(f"{owner.__name__}.{field_name} is stored, and has no Key annotation")
        if key is None or key.name is None:
            continue
        if key.name in keys.values():
            raise TypeError(f"{owner.__name__}.{field_name} repeats the key {key.name!r}")
        keys[field_name] = key.name
    return keys


def serialize_fields(instance: object, prefix: str = "") -> dict[str, Any]:
    """Return the stored fields of a NamedTuple or a dataclass, each under `prefix` and its key."""
    keys = get_stored_keys(type(instance))
    return {prefix + key: getattr(instance, field_name) for field_name, key in keys.items()}


def deserialize_fields(owner: type[T], data: Mapping[str, Any], prefix: str = "") -> T:
    """Invert `serialize_fields`. Raise KeyError for a key that `data` lacks, even if it has a default."""
    keys = get_stored_keys(owner)
    return owner(**{field_name: data[prefix + key] for field_name, key in keys.items()})

"""The links of an HDF5 file. They are resolved step by step, so that none leads out of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

#: As many soft links in a row as the HDF5 library follows.
_MOST_LINKS = 16


class Link(NamedTuple):
    """A second name. ``target`` is the dataset or group; without one, ``fault`` says why."""

    target: Any = None
    fault: str = ""


def resolve(file: Any, key: str) -> Link:
    """Follow a path from the root."""
    import h5py

    item, steps, n_links = file, key.split("/"), 0
    while steps:
        if (step := steps.pop(0)) in ("", "."):
            continue
        link = item.get(step, getlink=True) if isinstance(item, h5py.Group) else None
        if link is None:
            return Link(fault="leads to nothing")
        if isinstance(link, h5py.ExternalLink):
            return Link(fault=f"leads to {link.path!r} in another file, {link.filename!r}")
        if isinstance(link, h5py.HardLink):
            item = item[step]
        elif (n_links := n_links + 1) > _MOST_LINKS:
            return Link(fault="leads in a circle")
        else:
            item = file if link.path.startswith("/") else item
            steps = [*link.path.split("/"), *steps]
    return Link(item)


def links_of(file: Any) -> Iterator[tuple[str, Link]]:
    """Yield the names that a walk passes over: soft and external links, and second hard ones."""
    visited: dict[str, bool] = {}
    file.visititems(lambda key, item: visited.update({key: hasattr(item, "keys")}))
    for group in ["", *(key for key, is_group in visited.items() if is_group)]:
        for name in file[group or "/"]:
            if (key := f"{group}/{name}".lstrip("/")) not in visited:
                yield key, resolve(file, key)

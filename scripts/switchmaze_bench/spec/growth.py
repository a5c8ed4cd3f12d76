"""Compares settings, as manifests hold them: what differs, and whether one only adds to another."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

#: The lists to which an experiment may add.
LISTS = ("scenarios", "agents", "detectors", "reactions")
#: An experiment with no detectors has these switched off, whatever its file says.
_FOR_DETECTORS = ("control", "false_alarm_budget")


def differences(stored: Any, asked: Any, *path: Any) -> Iterator[str]:
    """The places where two JSON values differ, in words."""
    if isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked):
        stored, asked = dict(enumerate(stored)), dict(enumerate(asked))
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key in stored | asked:
            yield from differences(stored.get(key), asked.get(key), *path, key)
    elif stored != asked:
        yield f"{'.'.join(map(str, path))} is {stored!s:.60} there and {asked!s:.60} here"


def beyond_growth(stored: Json, asked: Json, failed: list[list[str]]) -> Iterator[str]:
    """The differences between two experiments, but for more runs and more entries in the lists.

    An entry that has `failed` in every run, given as its list and label, may go.
    """
    free = {*LISTS, *(() if stored["detectors"] else _FOR_DETECTORS)}
    free |= {"runs"} if asked["runs"] > stored["runs"] else set()
    yield from differences(stored, asked | {key: stored[key] for key in free})
    for key in LISTS:
        kept = {*map(_essence, asked[key])}
        by_label = {_label(entry): entry for entry in asked[key]}
        for index, entry in enumerate(stored[key]):
            if _essence(entry) in kept or [key, _label(entry)] in failed:
                continue
            if _label(entry) in by_label:
                yield from differences(entry, by_label[_label(entry)], key, index)
            else:
                yield f"{key} has {_label(entry)!r} there and not here"


def identities(entries: list[Json]) -> dict[str, str]:
    """By label, a text for each entry of a list that stays the same as the experiment grows."""
    essences = {_label(entry): _essence(entry) for entry in entries}
    # Entries can differ in what a manifest cannot show, such as the body of a function.
    counts = Counter(essences.values())
    return {label: text + label * (counts[text] > 1) for label, text in essences.items()}


def _label(entry: Json) -> str:
    return entry["label" if "label" in entry else "name"]


def _essence(entry: Json) -> str:
    """An entry without the settings in its label, which change when one becomes a grid."""
    family = entry["family"]
    if "label" not in entry:
        unlabelled = {"name": family}
    else:
        automatic = family.startswith(f"{entry['name']}(")
        unlabelled = dict.fromkeys(("label", "family"), entry["name"] if automatic else family)
    return json.dumps(entry | unlabelled, sort_keys=True)

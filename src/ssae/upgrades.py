"""What opens the records of earlier releases: one function for each step from a version to the next.

Each takes the JSON of a record in version n and returns it as version n + 1 would have it. `records.py` lists
the steps of each format and runs them on load, so that no other module needs to know a version.

A step spells out the names and values that it needs, and imports none: it must go on meaning the same when
the rest of the package has changed.
"""

from typing import Any

Json = dict[str, Any]


def model_1_to_2(record: Json) -> Json:
    """Version 2 allows more settings. One that a record leaves out has the same value in both."""
    return record


def codes_1_to_2(record: Json) -> Json:
    return record | {"version": 1}


def explanation_1_to_2(record: Json) -> Json:
    """A feature was a role feature or a content feature. Now it names its group."""
    features = [
        feature | {"group": "role" if feature.get("role") else "content"} for feature in record["features"]
    ]
    return record | {"features": features, "move_behaviours": {}}


def probing_1_to_2(record: Json) -> Json:
    """Verdicts on whole solutions were not scored."""
    return record | {"verdicts": []}


def checker_1_to_2(record: Json) -> Json:
    """The signals that came later get no weight, and nothing judges whole solutions."""
    added = ["false equation", "equations", "new numbers", "number that does not follow"]
    zeros = [0.0] * len(added)

    def upgraded(probe: Json) -> Json:
        return probe | {
            "signal_weights": probe["signal_weights"] + zeros,
            "signal_means": probe["signal_means"] + zeros,
            "solutions": None,
        }

    return record | {
        "signals": record["signals"] + added,
        "probe": upgraded(record["probe"]),
        "fold_probes": [upgraded(probe) for probe in record["fold_probes"]],
        "familiarity": None,
        "votes_by": None,
    }


def voting_1_to_2(record: Json) -> Json:
    """Samples that were cut off were not counted."""
    return record | {"cut_off": None}


def voting_2_to_3(record: Json) -> Json:
    """Falling back to the majority was not noted."""
    return record | {"notes": []}

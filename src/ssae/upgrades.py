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


_SETTINGS_THAT_VERSION_1_LACKED = {
    "carried_tokens": None,
    "layout": "plain",
    "behaviours": 0,
    "behaviours_only": False,
    "numbers": 0,
    "track_code": False,
    "bag_of_tokens": False,
}
_OF_EVERY_MODEL = (
    "backbone revision layer layout context_tokens carried_tokens step_tokens unit_norm max_active"
)
_OF_FROZEN = "expansion noise width decoder_blocks track_code encoder_blocks behaviours numbers"
_SETTINGS_BY_ARCHITECTURE = {
    "frozen": _OF_FROZEN,
    "roles": f"{_OF_FROZEN} role_clusters",
    "features": "behaviours",
    "paper": "expansion noise keep_layers lora_rank code_mlp",
    "bag": "expansion noise width decoder_blocks track_code",
}


def _by_architecture(flags: Json) -> Json:
    """Several flags chose a network together, and every model recorded the settings of all networks."""
    flags = _SETTINGS_THAT_VERSION_1_LACKED | flags
    if flags["recipe"] == "paper":
        architecture = "paper"
    elif flags["behaviours_only"]:
        architecture = "features"
    elif flags["bag_of_tokens"]:
        architecture = "bag"
    elif flags["role_clusters"] > 1 and not flags["behaviours"]:
        architecture = "roles"
    else:
        architecture = "frozen"
    names = f"{_OF_EVERY_MODEL} {_SETTINGS_BY_ARCHITECTURE[architecture]}".split()
    settings = {"architecture": architecture} | {name: flags[name] for name in names if name in flags}
    if "behaviours" in settings:  # These architectures can have concept features since version 3.
        settings |= {"concepts": 0, "active_concepts": 32}
    if flags["layout"] != "plain":
        settings["enable_thinking"] = None  # The chat template's own default was read.
    return settings


def model_2_to_3(record: Json) -> Json:
    return record | {"model": _by_architecture(record["model"])}


def training_1_to_2(record: Json) -> Json:
    """The command that began the training left out the settings that did not exist yet.

    It must go on to mean what it meant, so `earlier_defaults` holds the values that those settings had.
    """
    model = _by_architecture(record)
    of_networks = " ".join(_SETTINGS_BY_ARCHITECTURE.values()).split()
    of_any_model = {"recipe", *_SETTINGS_THAT_VERSION_1_LACKED, *of_networks}
    rest = {name: value for name, value in record.items() if name not in of_any_model}
    earlier_defaults = {name: value for name, value in model.items() if name not in record}
    if model["architecture"] == "roles":  # No setting of today leads to this architecture or its clusters.
        earlier_defaults |= {
            name: model[name] for name in ("role_clusters", "behaviours", "numbers", "track_code")
        }
    if model["architecture"] == "features":  # Its default has changed since.
        earlier_defaults["unit_norm"] = model["unit_norm"]
    thinking_mode = {"system_prompt": None, "enable_thinking": None, "reasoning_effort": None}
    return {
        "inputs": {"swap_share": 0.0, "feature_steps": 200_000} | thinking_mode | rest | model,
        "earlier_defaults": thinking_mode | earlier_defaults,
    }


def move_head_1_to_2(record: Json) -> Json:
    """A head read the backbone's states, and did not record which questions it had learned from."""
    return record | {"reads": "states", "questions": None, "novelty_limit": None}


def codes_1_to_2(record: Json) -> Json:
    return record | {"version": 1}


def codes_2_to_3(record: Json) -> Json:
    """Version 1 always held each step's log-probability, and version 2 did if it held the tokens'."""
    return record | {"logprob_sums": record.get("logprobs", True)}


def explanation_1_to_2(record: Json) -> Json:
    """A feature was a role feature or a content feature. Now it names its group."""
    features = [
        feature | {"group": "role" if feature.get("role") else "content"} for feature in record["features"]
    ]
    return record | {"features": features, "move_behaviours": {}}


def explanation_2_to_3(record: Json) -> Json:
    """No model had concept features, and no label was model-written and judged."""
    added = {"concept": None, "judgement": None}
    return record | {"features": [added | feature for feature in record["features"]]}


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

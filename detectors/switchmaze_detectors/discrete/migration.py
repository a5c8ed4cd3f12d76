"""Opens the format-1 checkpoints of `surprise` and `auto`."""

from gym_switchmaze.rules import Array
from switchmaze_detectors.discrete.model import Model


def migrate(old: dict[str, Array], model: Model) -> None:
    """Fill a fresh model with the stored counts. Its bags, and the ways in, begin empty."""
    old = {name.removeprefix("surprise."): array for name, array in old.items()}
    for tally, name, fields in (
        (model.contexts, "contexts", ("tag", "times", "last")),
        (model.transitions, "transitions", ("tag", "times", "repeats")),
    ):
        (words,) = old[f"{name}.words"]
        for index, field in enumerate(fields):
            tally.records[field] = words[:, index]
    model.ticks[:] = old["steps.time"]
    model.age[:] = old["steps.time"] - old["restarted"]
    model.usual_strangeness[:] = old["strangeness.usual"]
    model.quiet_until[:] = old["siren.quiet_until"]
    for part, prefix in (model.novelty, "novelty"), (model.flukes, "flukes"):
        for field, array in part._asdict().items():
            array[:] = old.get(f"{prefix}.{field}", 0)

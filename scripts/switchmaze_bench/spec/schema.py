"""The shape of an experiment file. Values inside agent, detector and env tables are checked by
the parts themselves, in `switchmaze_bench.spec.experiment`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from switchmaze_detectors.scoring.terms import Terms

MAX_RUNS = 1_000_000
MAX_FILE_BYTES = 2**24


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _table(value: Any) -> Any:
    return {"name": value} if isinstance(value, str | type) else value


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # as in 1e5


Count = Annotated[int, BeforeValidator(_whole), Field(ge=0, le=2**60)]
Positive = Annotated[Count, Field(gt=0)]
#: Names, or tables with a name and parameters.
Entries = Annotated[
    list[Annotated[dict[str, Any], BeforeValidator(_table)]], BeforeValidator(_listed)
]


class Lengths(BaseModel):
    """What both the experiment and each scenario may set."""

    model_config = ConfigDict(strict=True, extra="forbid", ser_json_inf_nan="strings")

    episodes: Positive | None = None
    steps: Positive | None = None
    horizon: Positive | None = None
    warm_up: Count | None = None
    grace: Annotated[float, Field(ge=0)] | None = None
    recovery_factor: Annotated[float, Field(ge=1, allow_inf_nan=False)] | None = None
    target_return: Annotated[float, Field(allow_inf_nan=False)] | None = None

    def terms(self) -> Terms:
        return Terms(**self.model_dump(include={*vars(Terms())}, exclude_none=True))


class ExperimentFile(Lengths):
    runs: Annotated[Positive, Field(le=MAX_RUNS)] = 30
    seed: Count = 0
    control: bool = True
    false_alarm_budget: Annotated[
        list[Annotated[float, Field(gt=0, allow_inf_nan=False)]], BeforeValidator(_listed)
    ] = []
    agents: Annotated[Entries, Field(min_length=1)] | None = None
    detectors: Entries = [{"name": "auto"}]
    reactions: Annotated[Entries, Field(min_length=1)] = [{"name": "none"}]
    scenarios: Annotated[Entries, Field(min_length=1)] = [{"name": "paper-1"}]


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"an experiment file may have {MAX_FILE_BYTES:,} bytes at most")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError("TOML must be saved as UTF-8, and this file is not") from error


def validated(model: Any, values: dict[str, Any]) -> Any:
    """`model(**values)`, with errors as lines that name their keys."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = []
        for each in error.errors():
            key = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in each["loc"])[1:]
            if each["type"] == "extra_forbidden":
                problems.append(f"unknown key {key!r}; allowed: {', '.join(model.model_fields)}")
            else:
                problems.append(f"{key}: {each['msg']}, got {each['input']!r}")
        raise ValueError("\n".join(problems)) from None

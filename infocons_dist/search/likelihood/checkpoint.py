"""A search's state as JSON. It holds only numbers, so reading one runs no code, and every number comes back exactly."""

import json
from typing import Any

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.search.likelihood.noise import Noise
from infocons_dist.search.likelihood.peaks import Peak, Status
from infocons_dist.search.likelihood.state import Round, State
from infocons_dist.search.likelihood.tasks import Climb

FORMAT = "infocons-dist likelihood search"
FORMAT_VERSION = 1


def encoded(state: State) -> bytes:
    record = {"format": FORMAT, "format_version": FORMAT_VERSION, **vars(state)}
    record["rounds"] = [[one.evaluations, str(one.best), one.ties] for one in state.rounds]  # JSON has no -inf
    record["climbs"] = [[_peak_record(one.start), one.reach] for one in state.climbs]
    record["peaks"] = [_peak_record(peak) for peak in state.peaks]
    return json.dumps(record, allow_nan=False).encode() + b"\n"


def decoded(data: bytes, size: int) -> State:
    """The state of a search over so many free parameters."""
    try:
        record = json.loads(data)
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}")
        if (version := record["format_version"]) == FORMAT_VERSION:
            return _state(record, size)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"it is damaged ({type(error).__name__}: {error}); remove it, or choose another folder"
        ) from None
    raise InputError(f"it has format version {version}, and this program reads {FORMAT_VERSION}; upgrade infocons-dist")


def _peak_record(peak: Peak) -> dict[str, Any]:
    return vars(peak) | {"place": peak.place.tolist(), "status": peak.status.name}


def _state(record: Any, size: int) -> State:
    def peak(one: Any) -> Peak:
        place = np.array(one["place"], float).reshape(size)
        return Peak(place, float(one["height"]), Status[one["status"]], int(one["arrivals"]), bool(one["is_new"]))

    return State(
        int(record["evaluations"]),
        int(record["stage"]),
        [Round(int(evaluations), float(best), int(ties)) for evaluations, best, ties in record["rounds"]],
        Noise(*map(float, record["noise"])),
        float(record["typical"]),
        [Climb(peak(start), float(reach)) for start, reach in record["climbs"]],
        [peak(one) for one in record["peaks"]],
    )

"""The dataset's columns and rows, and reading them back. `run.py` writes it; docs/sweeps.md describes it."""

import math
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.files.locations import Location
from infocons_dist.files.store import Store
from infocons_dist.search.match import Match

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]

PARTS = "matches"
_PART = re.compile(r"part-\d+-[0-9a-f]{32}\.parquet")
_ROWS_AT_ONCE = 2000
_BOX = ("left", "top", "right", "bottom")
_OUTCOME = {"scene": "string", "status": "string", "error": "string", "rank": "int32"}
_SINCE_FORMAT_2 = {"homography": "list", "visible": "double", "misfit": "double"} | dict.fromkeys(
    ("version", "vector_width", "path", "stamp", "digest", "member"), "string"
)


@dataclass(frozen=True)
class Outcome:
    """What became of one scene."""

    scene: str
    matches: Sequence[Match] = ()
    error: str | None = None
    seconds: float | None = None
    origin: Row | None = None  # the columns that say which file was searched, and by what
    overlay: bytes | InputError | None = field(default=None, repr=False)  # a picture's file, if one was asked for


def columns_of(answer: dict[str, str]) -> dict[str, str]:
    """The name and type of every column, around those that describe one answer."""
    return _OUTCOME | answer | {"seconds": "double"}


def match_columns(pose_fields: Sequence[str]) -> dict[str, str]:
    numbers = ("score", "significance", *pose_fields, *(f"{name}_sd" for name in pose_fields), *_BOX)
    first_columns = columns_of(
        {"label": "string", **dict.fromkeys(numbers, "double")}
        | {"runner_up": "string", "margin": "double", "symmetry_order": "int32", "matrix": "list", "covariance": "list"}
    )
    return first_columns | _SINCE_FORMAT_2


def schema_of(columns: dict[str, str]) -> "pa.Schema":
    import pyarrow as pa

    return pa.schema({name: pa.list_(pa.float64()) if kind == "list" else kind for name, kind in columns.items()})


def rows_of(outcome: Outcome, pose_fields: Sequence[str]) -> list[Row]:
    """A row for each match, or one row that reports no match or an error. Each has every column."""
    blank = dict.fromkeys(match_columns(pose_fields)) | (outcome.origin or {})
    answers = [_match_fields(match) for match in outcome.matches]
    return [blank | row for row in ranked_rows(outcome.scene, answers, outcome.error, outcome.seconds)]


def as_table(outcome: Outcome, pose_fields: Sequence[str]) -> "pa.Table":
    """The scene's matches as a table, which is empty if there are none."""
    import pyarrow as pa

    rows = rows_of(outcome, pose_fields) if outcome.matches else []
    return pa.Table.from_pylist(rows, schema_of(match_columns(pose_fields)))


def ranked_rows(scene: str, answers: Sequence[Row], error: str | None, seconds: float | None) -> list[Row]:
    status = "error" if error is not None else "match" if answers else "none"
    shared = {"scene": as_text(scene), "status": status, "error": error and as_text(error), "seconds": seconds}
    return [shared | {"rank": rank} | answer for rank, answer in enumerate(answers, 1)] or [shared]


def container_of(row: Row) -> str:
    """The name of the container that a row with a `member` is of."""
    return str(row["scene"].removesuffix(f"#{row['member']}") if row["member"] else row["scene"])


def as_text(name: str) -> str:
    """The name as valid UTF-8, which Parquet needs. A file name's stray bytes become escapes."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def _match_fields(match: Match) -> Row:
    numbers = {"score": match.score, "significance": match.significance, "margin": match.margin}
    numbers |= {"visible": match.visible, "misfit": match.misfit}
    numbers |= match.pose._asdict() | dict(zip(_BOX, match.box, strict=True))
    numbers |= {f"{name}_sd": deviation for name, deviation in match.deviations.items()}
    return {name: _finite(value) for name, value in numbers.items()} | {
        "label": as_text(match.label),
        "runner_up": match.runner_up and as_text(match.runner_up),
        "symmetry_order": int(match.symmetry_order),
        "matrix": _listed(match.matrix),
        "covariance": _listed(match.covariance),
        "homography": _listed(match.homography),
    }


def _listed(matrix: Doubles | None) -> list[float | None] | None:
    return None if matrix is None else [_finite(value) for value in matrix.ravel().tolist()]


def _finite(value: float | None) -> float | None:
    """The value if it is finite, else None: readers disagree on how NaN sorts, and JSON has no infinity."""
    return float(value) if value is not None and math.isfinite(value) else None


def read_rows(out: Location, columns: Sequence[str] | None = None, scenes: Set[str] | None = None) -> Iterator[Row]:
    """The rows that the run in `out` has committed, a few at a time; none if there is no run yet.

    Of `columns`, those that the dataset lacks are left out. With `scenes`, only their rows are given.
    """
    store = Store(out)
    for part in store.patiently(list_parts, store):
        table = store.patiently(store.read_table, part, columns)
        for batch in table.to_batches(_ROWS_AT_ONCE):
            if scenes is None or not scenes.isdisjoint(batch["scene"].to_pylist()):  # making dicts takes the time
                yield from (row for row in batch.to_pylist() if scenes is None or row["scene"] in scenes)


def is_part(file: str) -> bool:
    """Whether the file has the place and the name of a part of some dataset."""
    folder, _, name = file.rpartition("/")
    return folder.rpartition("/")[2] == PARTS and _PART.fullmatch(name) is not None


def list_parts(store: Store) -> list[str]:
    """The dataset's parts. Another Parquet file among them is refused, since other readers would count its rows."""
    names = sorted(file.base_name for file in store.files(PARTS))
    for name in names:
        if name.endswith(".parquet") and not name.startswith(".") and not _PART.fullmatch(name):
            raise InputError(f"{store.location}: no run wrote {PARTS}/{name}, whose rows would count too; move it out")
    return [f"{PARTS}/{name}" for name in names if _PART.fullmatch(name)]

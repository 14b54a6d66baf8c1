"""What `infocons find` shows of each scene: lines of JSON or rows of a table, and overlays."""

import heapq
import logging
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

from infocons_dist.cli.near_misses import MAX_SCENES_IN_RUN
from infocons_dist.cli.terminal import number, print_json, print_table
from infocons_dist.distributed.feed import Feed
from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, Row, as_text, read_rows, rows_of
from infocons_dist.files.member_refs import MemberScene
from infocons_dist.files.outputs import write_new
from infocons_dist.files.planning import Agenda
from infocons_dist.files.scene_refs import SceneRef
from infocons_dist.files.tally import Tally
from infocons_dist.report.bop import bop_csv, image_ids
from infocons_dist.report.overlay import Mark
from infocons_dist.report.overlay_folder import OverlayFolder, overlay_file

if TYPE_CHECKING:
    from infocons_dist.distributed.cluster import Cluster
    from infocons_dist.finder import Finder

log = logging.getLogger(__name__)

MAX_ROWS_BESIDE_A_DATASET = 50
_REDRAWN_AT_ONCE = 50_000
_FORMS = {"significance": ".1f", "score": ".3f", "x": ".2f", "y": ".2f", "rotation": "z.2f", "skew": "z.2f"}


class Results:
    """With a dataset, it keeps no more of a scene than a hash of its name."""

    def __init__(
        self, finder: "Finder", agenda: Agenda, out: str | None, as_json: bool, draw: str | None, bop: str | None
    ):
        self._finder, self._agenda, self._out, self._as_json, self._bop = finder, agenda, out, as_json, bop
        self._bop_ids = image_ids(agenda.locations()) if bop else {}
        self._overlays = None if draw is None else OverlayFolder(draw, agenda.given.values())
        self.draw = None if draw is None else overlay_file  # what workers draw with
        self._rows: list[Row] = []
        self._empty: list[Row] = []  # of the first scenes in which this run found nothing
        self._searched = Tally()

    def add(self, outcome: Outcome) -> None:
        rows = rows_of(outcome, self._finder.pose_fields)
        if outcome.error:
            log.error("%s", outcome.error if outcome.scene in outcome.error else f"{outcome.scene}: {outcome.error}")
        self._searched.add(rows[0]["scene"])
        if rows[0]["status"] == "none" and len(self._empty) < MAX_SCENES_IN_RUN:
            self._empty += rows
        if not self._out and rows[0]["status"] == "match" and (self._bop or not self._as_json):
            self._rows += rows
        for row in rows if self._as_json else ():
            print_json(row)
        if outcome.overlay is not None:
            self._write_overlay(rows[0], outcome.overlay)

    def without_matches(self) -> list[SceneRef]:
        """The first scenes in which this run found nothing, in the order given."""
        return [scene for span in self._agenda.narrowed(self._empty).spans() for scene in span]

    def finish(self, skipped: int, cluster_for: Callable[[Feed], "Cluster"]) -> None:
        """Shows the scenes that a resumed run skipped, then prints the table and writes the BOP file."""
        for rows in self._earlier() if skipped and self._as_json else ():
            for row in rows:
                print_json(row)
        undrawn = filter(self._lacks_overlay, self._earlier() if skipped and self._overlays else ())
        while some := {rows[0]["scene"]: _drawing(rows) for rows in islice(undrawn, _REDRAWN_AT_ONCE)}:
            self._redraw(some, cluster_for)
        if not self._as_json:
            self._print_table()
        if self._bop:
            labels = list(map(as_text, self._finder.labels))
            content = bop_csv(read_rows(self._out) if self._out else self._rows, self._bop_ids, labels)
            log.info("BOP results: %s", write_new(Path(self._bop), content))

    def _earlier(self) -> Iterator[list[Row]]:
        """The rows of each scene that was given, and that an earlier run searched."""
        for name, group in groupby(read_rows(self._out) if self._out else (), key=lambda row: row["scene"]):
            if name not in self._searched and self._agenda.holder_of((rows := list(group))[0]):
                yield rows

    def _lacks_overlay(self, rows: Sequence[Row]) -> bool:
        holder = self._agenda.holder_of(rows[0])
        assert self._overlays and holder
        return rows[0]["status"] != "error" and not self._overlays.has(holder, rows[0]["member"])

    def _redraw(self, drawings: dict[str, tuple[Row, list[Mark]]], cluster_for: Callable[[Feed], "Cluster"]) -> None:
        agenda = self._agenda.narrowed([row for row, _ in drawings.values()])
        names = {file: name for name, file in agenda.given.items() if isinstance(file, SceneRef)}

        def drawing_of(scene: SceneRef) -> tuple[Row, list[Mark]]:
            return drawings[scene.name if isinstance(scene, MemberScene) else names[scene]]

        def write(scene: SceneRef, overlay: bytes | InputError) -> None:
            self._write_overlay(drawing_of(scene)[0], overlay)

        with cluster_for(scenes := Feed(agenda.spans(), len(drawings))) as cluster:
            cluster.draw_each(self._finder, scenes, lambda scene: drawing_of(scene)[1], overlay_file, write)

    def _write_overlay(self, row: Row, overlay: bytes | InputError) -> None:
        if isinstance(overlay, InputError):
            raise overlay
        holder = self._agenda.holder_of(row)
        assert self._overlays and holder
        self._overlays.write(holder, row["member"], overlay)

    def _print_table(self) -> None:
        fields = self._finder.pose_fields
        most = MAX_ROWS_BESIDE_A_DATASET if self._out else len(self._rows)
        rows = self._first_rows(self._out, most + 1) if self._out else self._rows
        shown = sorted(rows, key=lambda row: (self._agenda.order_of(row), row["rank"]))
        if shown:
            print_matches(shown[:most], fields)
        if len(shown) > most:
            log.info("The table ends after %d matches; the dataset holds all.", most)

    def _first_rows(self, out: str, scenes: int) -> Iterable[Row]:
        """The dataset's rows for the first scenes with matches, in the order given."""
        best = (row for row in read_rows(out, ["scene", "member", "rank"]) if row["rank"] == 1)
        first = heapq.nsmallest(scenes, filter(self._agenda.holder_of, best), key=self._agenda.order_of)
        fields = self._finder.pose_fields
        shown = ["label", "significance", "score", "symmetry_order", *fields, *(f"{name}_sd" for name in fields)]
        return read_rows(out, ["scene", "member", "rank", *shown], {row["scene"] for row in first})


def _drawing(rows: Sequence[Row]) -> tuple[Row, list[Mark]]:
    """What is needed of a scene's rows to draw it: which scene it is, and its marks."""
    matches = [row for row in rows if row["status"] == "match"]
    marks = [Mark(row["label"], row["matrix"], row["significance"], row["homography"]) for row in matches]
    return {name: rows[0][name] for name in ("scene", "member")}, marks


def print_matches(rows: Sequence[Row], pose_fields: Sequence[str]) -> None:
    """Prints the table of matches. The folder that all scenes share stands once, in the heading."""
    folder = posixpath.commonprefix([row["scene"] for row in rows]).rpartition("/")[0]
    headings = [f"scene in {folder}" if folder else "scene", "label", "significance", "score", *pose_fields]
    print_table(headings, (_cells(row, len(folder) + bool(folder), pose_fields) for row in rows), text_columns=2)


def _cells(row: Row, skipped: int, pose_fields: Iterable[str]) -> list[str]:
    cells = {name: number(row[name], _FORMS.get(name, "#.4g")) for name in ("significance", "score", *pose_fields)}
    if row["symmetry_order"] > 1:
        cells["rotation" if "rotation" in cells else "rz"] += f" (1 of {row['symmetry_order']})"
    cells |= {name: "any" for name in pose_fields if row[f"{name}_sd"] is None}
    return [row["scene"][skipped:], row["label"], *cells.values()]

"""What `infocons find` shows of each scene: lines of JSON or rows of a table, and overlays."""

import logging
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

from infocons_dist.cli.terminal import number, print_json, print_table
from infocons_dist.files.dataset import Outcome, Row, as_text, read_rows, rows_of
from infocons_dist.files.outputs import write_new
from infocons_dist.files.scene_refs import SceneRef
from infocons_dist.report.bop import bop_csv, image_ids
from infocons_dist.report.overlay import Mark, Overlays

if TYPE_CHECKING:
    from infocons_dist.finder import Finder

log = logging.getLogger(__name__)

MAX_ROWS_BESIDE_A_DATASET = 50
_FORMS = {"significance": ".1f", "score": ".3f", "x": ".2f", "y": ".2f", "rotation": "z.2f", "skew": "z.2f"}


class Results:
    def __init__(
        self,
        finder: "Finder",
        scenes: Mapping[str, SceneRef],  # by their names in the results
        out: str | None,
        as_json: bool,
        draw: str | None,
        bop: str | None,
    ):
        self._finder, self._out, self._as_json, self._bop = finder, out, as_json, bop
        self._scenes = scenes
        self._bop_ids = image_ids({name: scene.name for name, scene in scenes.items()}) if bop else {}
        self._overlays = None if draw is None else Overlays(draw, finder, scenes.values())
        self._rows: list[Row] = []
        self._statuses: dict[str, str] = {}  # of the scenes that this run searched

    def close(self) -> None:
        if self._overlays:
            self._overlays.close()

    def add(self, outcome: Outcome) -> None:
        rows = rows_of(outcome, self._finder.pose_fields)
        if outcome.error:
            log.error("%s", outcome.error if outcome.scene in outcome.error else f"{outcome.scene}: {outcome.error}")
        self._statuses[rows[0]["scene"]] = rows[0]["status"]
        if not self._out and (self._bop or not self._as_json):
            self._rows += rows
        self._show(rows, draw=True)

    def without_matches(self) -> list[SceneRef]:
        """The scenes in which this run found nothing, in the order given."""
        return [scene for name, scene in self._scenes.items() if self._statuses.get(name) == "none"]

    def finish(self, earlier: Mapping[str, str]) -> None:
        """Shows the scenes that a resumed run skipped, then prints the table and writes the BOP file."""
        if self._out and earlier and (self._as_json or self._overlays):
            for name, rows in groupby(read_rows(self._out), key=lambda row: row["scene"]):
                if name in earlier:
                    self._show(list(rows), draw=not (self._overlays and self._overlays.has(self._scenes[name])))
        if self._overlays:
            self._overlays.finish()
        if not self._as_json:
            self._print_table({**earlier, **self._statuses})
        if self._bop:
            labels = list(map(as_text, self._finder.labels))
            content = bop_csv(read_rows(self._out) if self._out else self._rows, self._bop_ids, labels)
            log.info("BOP results: %s", write_new(Path(self._bop), content))

    def _show(self, rows: Sequence[Row], draw: bool) -> None:
        for row in rows if self._as_json else ():
            print_json(row)
        if self._overlays and draw and rows[0]["status"] != "error":
            matches = [row for row in rows if row["status"] == "match"]
            marks = [Mark(row["label"], row["matrix"], row["significance"], row["homography"]) for row in matches]
            scene = self._scenes[rows[0]["scene"]]
            self._overlays.add(scene, marks, scene.camera)

    def _print_table(self, statuses: Mapping[str, str]) -> None:
        fields = self._finder.pose_fields
        columns = ["scene", "rank", "label", "significance", "score", *fields, *(f"{name}_sd" for name in fields)]
        most = MAX_ROWS_BESIDE_A_DATASET if self._out else len(self._rows)
        with_matches = (name for name in self._scenes if statuses.get(name) == "match")
        order = {name: place for place, name in enumerate(islice(with_matches, most + 1))}
        rows = read_rows(self._out, [*columns, "symmetry_order"], order.keys()) if self._out else self._rows
        shown = sorted(
            (row for row in rows if row["scene"] in order), key=lambda row: (order[row["scene"]], row["rank"])
        )
        if shown:
            print_matches(shown[:most], fields)
        if len(shown) > most:
            log.info("The table ends after %d matches; the dataset holds all.", most)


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

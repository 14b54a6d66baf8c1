"""What a small `infocons find` says about scenes in which it found nothing."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from infocons_dist.errors import InputError
from infocons_dist.files.scene_refs import SceneRef, query_for
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    from infocons_dist.finder import Finder

log = logging.getLogger(__name__)

MAX_SCENES_IN_RUN = 20
_MAX_EXPLAINED = 3  # each takes a second search


def explain(finder: "Finder", query: Query, empty: Sequence[SceneRef]) -> None:
    """Logs which sizes were searched, and the best rejected candidate in each of the first scenes."""
    if empty:
        log.info("Searched for %s.", finder.searched_sizes())
    for scene in empty[:_MAX_EXPLAINED]:
        lenient = replace(query, max_matches=1, false_alarms=math.inf, min_score=None)
        try:
            best = solve_here(finder.problem(finder.read(scene), query_for(scene, lenient)))
        except InputError:  # the file has gone since it was searched, which spoils no result
            continue
        log.info("Nothing found in %s. %s", scene.name, _described(best[0], query) if best else "It has no candidate.")


def _described(match: Match, query: Query) -> str:
    left, top, right, bottom = match.box
    options = " ".join(_options_to_report(match, query))
    return (
        f"The best candidate is {match.label!r} at ({(left + right) / 2:.0f}, {(top + bottom) / 2:.0f}), "
        f"with score {match.score:.3f} and significance {match.significance:.1f}; {options} would report it."
    )


def _options_to_report(match: Match, query: Query) -> list[str]:
    options = []
    if match.significance < -math.log10(query.false_alarms):
        power = math.ceil(-match.significance)
        options.append(f"--false-alarms {10.0**power if power < 300 else math.inf:g}")
    if query.min_score is not None and match.score < query.min_score:
        options.append(f"--min-score {math.floor(100 * match.score) / 100}")
    return options or ["--false-alarms inf --max-matches 1"]

"""Calculate the SVG coordinates of a batch's scores and intervals for `evaluation/chart.html`."""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

from evaluation.models import Scorecard

WIDTH, HEIGHT = 480, 190
MARGIN_LEFT, MARGIN_TOP, MARGIN_BOTTOM = 40, 10, 28
MAX_LABELS = 6


class ChartPoint(NamedTuple):
    scorecard: Scorecard
    x: int
    y: int
    low: int
    high: int
    is_labelled: bool


def build_history_chart(history: Sequence[Scorecard]) -> dict[str, Any]:
    """Build the chart of `history`, oldest first. The y-axis is fixed at 0 to 100%, so small changes look small."""
    x_step, label_interval = (WIDTH - MARGIN_LEFT) / len(history), ceil(len(history) / MAX_LABELS)
    points = [
        ChartPoint(
            scorecard,
            round(MARGIN_LEFT + x_step * (index + 0.5)),
            _calculate_y(scorecard.figures["score"]),
            _calculate_y(scorecard.figures["interval"][0]),
            _calculate_y(scorecard.figures["interval"][1]),
            is_labelled=(len(history) - 1 - index) % label_interval == 0,
        )
        for index, scorecard in enumerate(history)
    ]
    ticks = [(f"{proportion:.0%}", _calculate_y(proportion)) for proportion in (0, 0.25, 0.5, 0.75, 1)]
    return {"points": points, "ticks": ticks, "width": WIDTH, "height": HEIGHT, "left": MARGIN_LEFT}


def _calculate_y(proportion: float) -> int:
    return round(MARGIN_TOP + (1 - proportion) * (HEIGHT - MARGIN_TOP - MARGIN_BOTTOM))

"""The columns that tell sensors apart, going by the rows where their names do not say."""

import numpy as np

from lagrules.files.cells import holds_numbers, numbers_rows, sampled
from lagrules.files.known import named
from lagrules.files.series import Plan
from lagrules.models.wording import listed

_TIMES_SAMPLED = 20


def unnamed_sensor(plan: Plan) -> list[str]:
    """An `id` that does not number the rows; else what tells the rows of one time apart; else a label that fits."""
    frame, ids, labels = plan.table.frame, named("id", plan.others), named("label", plan.others)
    if not plan.time:
        return [column for column in ids if not numbers_rows(frame[column])][:1]
    if not ids and not labels and _times_rise(plan):
        return []
    sample = frame[list(dict.fromkeys([*plan.time, *ids, *labels]))][sampled(len(frame))].sort(plan.time)
    few_times = sample[plan.time].n_unique() <= _TIMES_SAMPLED / 4
    if ids := [column for column in ids if few_times or sample[column].n_unique() < len(sample)]:
        return ids[:1]
    # Sensors that each report in their own time take turns, where a label of the day or the road's state lasts.
    labels = [label for label in labels if 1 < sample[label].n_unique() <= len(sample) / 4]
    found = telling_apart(plan) or [label for label in labels if len(sample[label].rle()) > len(sample) / 10][:1]
    if not found or len(found) == len(plan.others):
        return []
    plan.notes.append(f"{plan.table.name}: took {listed(found)} to name the sensor (--sensor-column)")
    return found


def _times_rise(plan: Plan) -> bool:
    cells = plan.table.frame[plan.time[0]]
    return not cells.dtype.is_nested() and not cells.null_count() and bool((cells[1:] > cells[:-1]).all())


def telling_apart(plan: Plan) -> list[str]:
    """The columns in which rows of one time and sensor differ, with much the same values at every time."""
    frame, known = plan.table.frame, [*plan.sensor, *plan.lane]
    if not plan.time or not len(frame):
        return []
    some = np.linspace(0, len(frame) - 1, _TIMES_SAMPLED).astype(int)
    rows = frame.join(frame[plan.time][some], plan.time, "semi")

    def kinds(*columns: str) -> int:
        return rows[list(columns)].n_unique()

    keys = [*plan.time, *known]
    if kinds(*plan.time) < 2 or kinds(*keys) > 0.75 * len(rows):
        return []
    most_sensors = 1.5 * rows.group_by(plan.time).len("\0")["\0"].to_numpy().max()
    numeric = {column: holds_numbers(rows[column], ()) for column in plan.others}
    fit = [column for column in plan.others if numeric[column] is not None and kinds(*known, column) <= most_sensors]
    found: list[str] = []
    for column in sorted(fit, key=lambda name: (-kinds(*keys, name), not named("label", [name]), numeric[name])):
        if kinds(*keys, *found, column) > kinds(*keys, *found) and kinds(*known, *found, column) <= most_sensors:
            found.append(column)
        if kinds(*keys, *found) >= 0.95 * len(rows):
            return found
    return []

"""The paper's Jaccard tables: the regions found again from less, or with another truncation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from LungParcellationLib.methods import clustering, hosvd
from LungParcellationLib.methods.template import MOST_PATTERNS
from LungParcellationLib.options import CLUSTERINGS, ParcellationOptions
from OrganMotionLib.job import Progress

COMPARED_VOXELS = 30_000  # give an index to two decimals

Table = dict[str, np.ndarray]


def as_table(rows: Sequence[dict[str, Any]]) -> Table:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def jaccard_tables(
    tensor: np.ndarray, labels: np.ndarray, options: ParcellationOptions, progress: Progress
) -> dict[str, Table]:
    drawn = np.sort(np.random.default_rng(options.seed).permutation(len(labels))[:COMPARED_VOXELS])
    decomposition = hosvd.Hosvd(tensor.take(drawn, -1))
    cluster = CLUSTERINGS[options.clustering].load()
    subjects, gates, _ = decomposition.shape
    kept, subject, gate = options.truncation, np.arange(subjects)[:, None, None], np.arange(gates)[:, None]
    inhale = np.array([np.square(own[..., ::16]).sum((1, 2)).argmax() for own in tensor])[:, None, None]
    trials: list[tuple[str, str, int, int, Any]] = [
        *(("subjects", "left_out", n + 1, kept, subject != n) for n in range(subjects) if subjects > 1),
        *[
            ("gates", "gates", 2, kept, gate == inhale),
            ("gates", "gates", 3, kept, (gate == inhale) | (gate == np.where(inhale, (inhale - 1) // 2, 1))),
        ][: gates - 1],
        *(
            ("truncation", "truncation", n, n, True)
            for n in (kept - 1, kept + 1, kept + 2)
            if 0 < n <= min(tensor[..., 0].size, MOST_PATTERNS)
        ),
    ]
    rows: dict[str, list[dict[str, Any]]] = {}
    for (name, column, value, truncation, choice), part in zip(trials, progress.parts(len(trials)), strict=True):
        found = cluster(decomposition, replace(options, truncation=truncation), choice, part)
        indices = clustering.jaccard(labels[drawn], found.labels, options.regions)
        row = {column: value, **{f"region_{n}": index for n, index in enumerate(indices, 1)}}
        rows.setdefault(f"jaccard_{name}", []).append(row)
    return {name: as_table(each) for name, each in rows.items()}

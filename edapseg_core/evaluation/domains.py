"""Scores by domain, and DHA's summaries of them."""

import json
from dataclasses import asdict, dataclass

import numpy as np

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.metrics import Scores, Tally


@dataclass(frozen=True)
class DomainScores:
    overall: Scores
    domains: dict[str, Scores]  # empty if the dataset is of one kind
    compound: dict[str, float]  # mIoU as "C", "C+O" and "Worst domain", where they apply

    def to_json(self, **extra: object) -> str:
        domains = {name: asdict(scores) for name, scores in self.domains.items()}
        return json.dumps(
            {**extra, **asdict(self.overall), "domains": domains, "compound": self.compound},
            indent=2,
        )


class DomainTallies:
    """A frame counts for its folder's domain, and for each of the dataset's lists that names it."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._folders = sorted({sample.domain for sample in dataset.samples})
        # Known from the start, so that processes with different frames can add theirs up.
        self._by_folder = [Tally(dataset.class_names) for _ in self._folders]
        self._by_list = {name: Tally(dataset.class_names) for name in dataset.lists}
        self.tallies = [*self._by_folder, *self._by_list.values()]

    def add(self, index: int, frame: Tally) -> None:
        sample = self._dataset.samples[index]
        self._by_folder[self._folders.index(sample.domain)].merge(frame)
        for name, stems in self._dataset.lists.items():
            if sample.image.stem in stems:
                self._by_list[name].merge(frame)

    def scores(self) -> DomainScores:
        everything, compound = (Tally(self._dataset.class_names) for _ in range(2))
        by_folder = dict(zip(self._folders, self._by_folder, strict=True))
        unseen = by_folder.keys() & self._dataset.layout.open_domains
        for name, tally in by_folder.items():
            everything.merge(tally)
            if name not in unseen:
                compound.merge(tally)
        folders = {
            name or ".": tally.scores() for name, tally in by_folder.items() if len(by_folder) > 1
        }
        domains = folders | {name: tally.scores() for name, tally in self._by_list.items()}
        summary = {}
        if self._dataset.layout.open_domains and (together := compound.scores().miou) is not None:
            summary["C"] = together
            if unseen:
                summary["C+O"] = float(np.mean([scores.miou or 0 for scores in folders.values()]))
        if measured := [scores.miou for scores in domains.values() if scores.miou is not None]:
            summary["Worst domain"] = min(measured)
        return DomainScores(everything.scores(), domains, summary)

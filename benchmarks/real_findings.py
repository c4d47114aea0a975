"""How well starter models tell significant real findings from others, out of fold, beside the ADC rule.

    python benchmarks/real_findings.py DATA DATASET MODEL [MODEL ...]

Each of the radiologists' findings in DATA/finding_patches is grafted into a negative exam of the prepared DATASET, and
scored by the one fold that held out both patients. A model must have the starter's folds. Each takes two CPU minutes.
The first is compared with every other scorer, with an interval from resampling patients.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from cspca import Detector
from cspca.pipeline.measurements import BLANKED_ADC
from cspca_training.starter.finding_grafts import grafted_findings
from cspca_training.starter.patients import open_exams

RESAMPLES = 1000


def adc_rule(patch):
    """The 25th percentile of ADC in the middle half of the crop, negated so that higher is more suspicious."""
    margin = len(patch.adc) // 4
    middle = patch.adc[margin : len(patch.adc) - margin, margin : len(patch.adc) - margin]
    tissue = middle[middle > BLANKED_ADC]
    return -np.percentile(tissue, 25) if tissue.size else -1e4


def model_scores(model, grafts):
    """Each finding's score, and the model's threshold if it has one."""
    detectors = {fold: Detector.load(model, fold=fold) for fold in {graft.fold for graft in grafts}}
    scores = [graft.score(detectors[graft.fold].predict_working(graft.exam)) for graft in grafts]
    return np.array(scores), detectors[0].manifest.threshold


def resamples(patients):
    """The findings of as many patients as there are, drawn with replacement, many times."""
    random = np.random.default_rng(0)
    groups = [np.flatnonzero(patients == patient) for patient in np.unique(patients)]
    draws = random.integers(len(groups), size=(RESAMPLES, len(groups)))
    return [np.concatenate([groups[group] for group in draw]) for draw in draws]


def with_interval(value, resampled):
    low, high = np.percentile(resampled, [2.5, 97.5])
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def print_counts(model, scores, threshold, significant):
    print(f"{model}: no candidate on {np.sum(scores[significant] == 0)} significant findings")
    if threshold:
        marked = scores >= threshold.score
        print(f"{model}: suspicious on {marked[significant].sum()} significant and {marked[~significant].sum()} others")


def main(data, dataset, *models):
    grafts = list(grafted_findings(Path(data), open_exams(Path(dataset))))
    significant = np.array([graft.patch.significant for graft in grafts])
    patients = np.array([graft.patch.patient for graft in grafts])
    print(f"{len(grafts)} findings of {len(set(patients))} patients, {significant.sum()} of them significant")

    scorers = {}
    for model in models:
        scorers[model], threshold = model_scores(model, grafts)
        print_counts(model, scorers[model], threshold, significant)
    scorers["ADC rule"] = np.array([adc_rule(graft.patch) for graft in grafts])

    samples = [np.arange(len(grafts)), *resamples(patients)]
    aurocs = {
        name: np.array([roc_auc_score(significant[sample], scores[sample]) for sample in samples])
        for name, scores in scorers.items()
    }
    print(f"\n| Scorer | AUROC (95 % interval) | {models[0]} is ahead by |\n|---|---|---|")
    for name, auroc in aurocs.items():
        lead = aurocs[models[0]] - auroc
        compared = "" if name == models[0] else with_interval(lead[0], lead[1:])
        print(f"| {name} | {with_interval(auroc[0], auroc[1:])} | {compared} |")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)

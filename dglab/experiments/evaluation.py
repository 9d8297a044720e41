"""Predictions and scores."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from dglab._utils.errors import DglabError
from dglab._utils.names import join_first
from dglab.data import Data, DataWarning, Domain, to_float
from dglab.data.user_files.arrays import fingerprints_of
from dglab.dsfg import GroupedNet
from dglab.methods import Classifier, as_classifier

from .runs import Model, open_model
from .scores import score_answers
from .sources import as_domains, groups_seen


@torch.no_grad()
def predict_logits(model: nn.Module, images: Tensor, batch_size: int = 128) -> Tensor:
    """Logits (image, class) on the CPU, computed in eval mode on the model's device. Images may be uint8."""
    device, was_training = next(model.parameters()).device, model.training
    model.eval()
    try:
        batches = (batch.to(device) for batch in images.split(batch_size))
        return torch.cat([model(to_float(batch) if batch.dtype == torch.uint8 else batch) for batch in batches]).cpu()
    finally:
        model.train(was_training)


@torch.no_grad()
def group_weights(model: GroupedNet, images: Tensor) -> Tensor:
    """The weight (image, group) that DSFG's generator gives each group, averaged over the filters."""
    return predict_logits(model.generator, images).mean(dim=2)


@torch.no_grad()
def group_accuracies(model: GroupedNet, domain: Domain) -> list[float]:
    """Return the accuracy on `domain` with all the weight on one group, for each group in turn."""
    accuracies = []
    for weights in torch.eye(model.n_groups, device=next(model.parameters()).device):
        with model.using(weights[None, :, None].expand(1, -1, model.n_filters)):
            answers = predict_logits(model.network, domain.images).argmax(dim=1)
        accuracies.append(float((answers == domain.labels_for(model)).double().mean()))
    return accuracies


def group_names(model: GroupedNet) -> list[str]:
    """The shared group, then the source that each other group belongs to."""
    return ["shared", *(as_classifier(model).sources or (f"source {n}" for n in range(model.n_groups - 1)))]


def accuracy(model: nn.Module, domain: Domain) -> float:
    """The share of all `domain`'s images that are classified correctly. Classes are matched by name."""
    if unknown := _unknown_classes(model, domain):
        raise DglabError(f"{domain.name} has classes that the model was not trained on: {', '.join(unknown)}.")
    _check_not_empty(domain)
    return int((predict_logits(model, domain.images).argmax(dim=1) == domain.labels_for(model)).sum()) / len(domain)


def evaluate(
    model: Model,
    data: Data = "bundled",
    device: str | torch.device | None = None,
    progress: bool = True,
) -> dict[str, dict[str, Any]]:
    """Score a model on each domain's `scored_for(model)`: `{domain: {"accuracy": 0..1, "n": images}}`.

    A score also has its 95% "interval", "per_class", "worst_class", "balanced_accuracy", "calibration_error" and
    "reliability", as docs/own_data.md describes. It may have:

        "n_groups": of the images, if they have groups. The intervals allow for them.
        "groups_seen": how many of those the sources' training or validation images have too.
        "unseen_groups": the "accuracy", "n" and "interval" on the images of the other groups, if there are any.
        "split": "all", "test" or "validation", where that depends on the model.
        "published_n": the size of the published test set, if the copy at hand differs.
        "unknown_classes": those that the model was not trained on. Their images count as errors.
        "trained_on": true if the domain passes for unseen, and yet holds images that the model was trained on.

    A run, or its name, is loaded onto `device`; a network is scored where it is.
    """
    model = open_model(model, device)
    domains = as_domains(data, (model.image_size or (32,))[0], test_only=True)
    check_classes(model, list(domains.values()))
    total = sum(len(domain.scored_for(model)) for domain in domains.values())
    seen = groups_seen(domain for name, domain in domains.items() if name in model.sources)
    with tqdm(desc="Scoring", total=total, unit="image", leave=False, disable=not progress) as bar:
        return {name: _score(model, domain, seen, bar) for name, domain in domains.items()}


def check_classes(model: Classifier, domains: Sequence[Domain]) -> None:
    """Raise an error if the model knows none of the classes in `domains`."""
    if domains and all(len(domain) and domain.labels_for(model).max() < 0 for domain in domains):
        theirs, ours = join_first(domains[0].classes), join_first(model.classes)
        raise DglabError(f"The data has only classes that the model was not trained on: {theirs}. It knows {ours}.")


def describe_scores(scores: dict[str, dict[str, Any]]) -> str:
    """What `evaluate` returns, as a table that says which images were scored."""
    width = max(12, *(len(name) + 1 for name in scores))
    lines = [
        f"{'domain':<{width}}{'accuracy':>9}{'images':>9}  split       95% interval    balanced  calibration error"
    ]
    notes = []
    for name, score in scores.items():
        low, high = score["interval"]
        lines.append(
            f"{name:<{width}}{score['accuracy']:>9.1%}{score['n']:>9}  {score.get('split', 'test'):<10}  "
            f"{f'{low:.1%} to {high:.1%}':<16}{score['balanced_accuracy']:>8.1%}{score['calibration_error']:>19.1%}"
        )
        notes.append(" ".join([f"{name}: the worst class is {worst_class(score)}.", *notes_on(score)]))
    if len(scores) > 1:
        notes.append(f"The worst domain is {min(scores, key=lambda name: scores[name]['accuracy'])}.")
    return "\n".join([*lines, "", *notes])


def in_brief(scores: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """For a record: without the entries for each class and each bin."""
    long = ("per_class", "reliability")
    return {name: {key: value for key, value in score.items() if key not in long} for name, score in scores.items()}


def worst_class(score: Mapping[str, Any]) -> str:
    worst = score["per_class"][score["worst_class"]]
    return f"{score['worst_class']} ({round(worst['accuracy'] * worst['n']):,} of {worst['n']:,} right)"


def notes_on(score: Mapping[str, Any]) -> list[str]:
    """What a reader of this score must know."""
    notes = {
        "published_n": "The published test set has {:,} images.",
        "n_groups": "The interval allows for the {:,} groups.",
        "groups_seen": "Training saw {:,} of them, which flatters the score.",
        "unseen_groups": "On the {0[n]:,} images of the other groups, the accuracy is {0[accuracy]:.1%}.",
        "trained_on": "The model was trained on images of this domain.",
    }
    unknown = [
        f"The model lacks the class {name}, which counts as errors." for name in score.get("unknown_classes", ())
    ]
    return [note.format(score[key]) for key, note in notes.items() if key in score] + unknown


def _score(model: Classifier, domain: Domain, seen_groups: set[str], bar: tqdm) -> dict[str, Any]:
    scored, logits = domain.scored_for(model), []
    _check_not_empty(scored)
    for images in scored.images.split(256):
        logits.append(predict_logits(model, images))
        bar.update(len(images))
    confidence, answers = torch.cat(logits).double().softmax(dim=1).nan_to_num().max(dim=1)
    right = (answers == scored.labels_for(model)).numpy()
    score = score_answers(right, confidence.numpy(), scored.labels.numpy(), scored.classes, scored.groups)
    if scored.groups and (shared := seen_groups.intersection(scored.groups)):
        score["groups_seen"] = len(shared)
        if new := [image for image, group in enumerate(scored.groups) if group not in shared]:
            groups = [scored.groups[image] for image in new]
            part = score_answers(
                right[new], confidence[new].numpy(), scored.labels[new].numpy(), scored.classes, groups
            )
            score["unseen_groups"] = {key: part[key] for key in ("accuracy", "n", "interval")}
    if domain.scored_whole:
        score["split"] = "all" if scored is domain else "validation" if scored.n_validation else "test"
    if score.get("split") == "all" and not model.sources and domain.n_train:
        _warn(f"All of {domain.name} is scored, its training split too. If it was a source, set `model.sources`.")
    if score.get("split") == "all" and model.seen and not set(model.seen).isdisjoint(fingerprints_of(domain)):
        score["trained_on"] = True
        _warn(f"The model was trained on images of {domain.name}, so its score is too high. Was a source renamed?")
    if domain.published_n_test not in (None, len(domain if domain.scored_whole else scored)):
        score["published_n"] = domain.published_n_test
    if unknown := _unknown_classes(model, scored):
        score["unknown_classes"] = unknown
        _warn(
            f"{domain.name} has classes that the model was not trained on, which count as errors: "
            f"{join_first(unknown)}."
        )
    size = tuple(domain.images.shape[2:])
    if size != (trained := tuple(model.image_size or size)):
        _warn(
            f"{domain.name} has images of {size} pixels, and the model was trained on {trained}. Load it with `size`."
        )
    return score


def _check_not_empty(domain: Domain) -> None:
    if not len(domain):
        raise DglabError(f"This split of {domain.name} has no images. {domain.note}")


def _unknown_classes(model: nn.Module, domain: Domain) -> list[str]:
    return [domain.classes[label] for label in domain.labels[domain.labels_for(model) < 0].unique().tolist()]


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)

"""Each rival's defining step, against a plain loop or finite differences."""

import signal
from itertools import combinations

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import dglab
from dglab.papers.rivals import Ada, CrossGrad, JiGen, Rsc
from dglab.papers.rivals.jigen import rearranged


@pytest.fixture
def model():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 6), nn.Tanh(), nn.Linear(6, 3)).double()


@pytest.fixture
def batch():
    return 0.25 + 0.5 * torch.rand(6, 3, 8, 8, dtype=torch.float64), torch.arange(6) % 3


@torch.no_grad()
def finite_differences(function, point):
    gradient = torch.zeros_like(point)
    for place, step in enumerate(1e-6 * torch.eye(point.numel(), dtype=point.dtype)):
        gradient.view(-1)[place] = (
            function(point + step.view_as(point)) - function(point - step.view_as(point))
        ) / 2e-6
    return gradient


def test_ada_climbs_the_loss_less_the_distance_between_embeddings(model, batch):
    images, labels = batch
    original = model[:3](images[:1])

    def objective(image):
        return F.cross_entropy(model(image), labels[:1]) - 7 * (model[:3](image) - original).square().mean()

    expected = images[:1]
    for _ in range(3):
        expected = expected + 0.5 * finite_differences(objective, expected)
    torch.testing.assert_close(Ada(ada_steps=3, ada_rate=0.5, ada_gamma=7).harden(model, images, labels)[:1], expected)


def test_ada_adds_a_set_of_hard_images_in_each_round_and_trains_on_them(model, batch):
    ada = Ada(ada_wait=2, ada_images=9, ada_steps=1).build(model, dglab.get_recipe("erm"))
    seen, sizes = [], []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for _ in range(7):
        ada.update([batch], 0.5, torch.Generator())
        sizes.append(len(ada.hard_images))
    assert sizes == [0, 9, 9, 18, 18, 18, 18]
    assert sum(any(torch.equal(image, hard) for hard in ada.hard_images) for image in seen[-1]) == 4


def test_crossgrad_trains_each_network_on_images_pushed_along_the_others_gradient(model, batch):
    images, labels = (part[:2] for part in batch)
    sources = torch.arange(2)
    method = CrossGrad(crossgrad_step=30, crossgrad_share=0.25).build(model, dglab.get_recipe("baseline"), 2)
    critic = method.domain_network.double()
    away_from_domain = images + 30 * finite_differences(lambda x: F.cross_entropy(critic(x), sources), images)
    away_from_class = images + 30 * finite_differences(lambda x: F.cross_entropy(model(x), labels), images)
    terms = method.loss(model, [(images[:1], labels[:1]), (images[1:], labels[1:])], 0.5)
    for name, network, pushed, targets in [
        ("classification", model, away_from_domain, labels),
        ("domain", critic, away_from_class, sources),
    ]:
        expected = 0.75 * F.cross_entropy(network(images), targets) + 0.25 * F.cross_entropy(network(pushed), targets)
        torch.testing.assert_close(terms[name], expected)


def test_jigen_classifies_the_whole_images_and_names_the_order_of_all(model, batch):
    images, labels = batch
    method = JiGen(jigsaw_orders=5, whole_share=0.5).build(model, dglab.get_recipe("erm"))
    method.puzzle_head.double()
    assert min(int((a != b).sum()) for a, b in combinations(method.orders, 2)) == 9

    def by_hand(image, order):
        result = image.clone()
        for place, tile in enumerate(order.tolist()):
            (y, x), (from_y, from_x) = (1 + 2 * np.array(divmod(number, 3)) for number in (place, tile))
            result[:, y : y + 2, x : x + 2] = image[:, from_y : from_y + 2, from_x : from_x + 2]
        return result

    assert torch.equal(rearranged(images, method.orders), torch.stack(list(map(by_hand, images, method.orders))))
    seen = []
    with model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        loss = method.loss(model, [batch], 0.5)["loss"]
    orders = torch.tensor(
        [
            [torch.equal(by_hand(image, order), shown) for order in method.orders].index(True)
            for image, shown in zip(images, seen[0], strict=True)
        ]
    )
    whole = orders == 0
    puzzle = F.cross_entropy(method.puzzle_head(model[:3](seen[0])), orders)
    assert whole.sum() == 3
    torch.testing.assert_close(loss, F.cross_entropy(model(images[whole]), labels[whole]) + 0.7 * puzzle)


def test_rsc_mutes_the_most_important_features_of_the_images_that_need_them_most(model, batch):
    images, labels = batch
    head = model[1:]
    plain, muted = [], []
    for features, label in zip(images.flatten(1), labels, strict=True):
        importance = finite_differences(lambda z, label=label: head(z)[label], features)
        plain.append(head(features).softmax(0)[label])
        muted.append(head(features * (importance < importance.sort().values[-64])).softmax(0)[label])
    hardest = sorted(range(6), key=lambda image: muted[image] - plain[image])[:2]
    expected = -sum((muted if image in hardest else plain)[image].log() for image in range(6)) / 6
    torch.testing.assert_close(Rsc().loss(model, [batch], 0.5), expected)


@pytest.mark.parametrize("method", ["ada", "crossgrad", "jigen", "rsc"])
def test_a_rival_trains_by_name_and_resumes_to_the_same_weights(method, small):
    options = {"method": method, "target": "printed", "channels": (4, 4), "hidden": (8,), "steps": 4, "batch_size": 4}
    options |= {"n_validations": 4, "progress": False} | {
        "ada": {"ada_wait": 2, "ada_steps": 1},
        "jigen": {"jigsaw_orders": 2},
    }.get(method, {})
    whole = dglab.train("erm", small, out="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        dglab.train(
            "erm",
            small,
            out="parts",
            watch=lambda run: len(run.history) == 3 and signal.raise_signal(signal.SIGINT),
            **options,
        )
    assert dglab.train("erm", small, out="parts", **options).weights_sha256 == whole.weights_sha256

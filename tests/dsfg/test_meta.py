import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from dglab import add_filter_groups
from dglab.dsfg import entropy_loss, generator_losses, in_domain_loss, in_domain_weights, prior_loss


@pytest.fixture
def problem(device):
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(144, 3))
    model = add_filter_groups(network, n_domains=2).to(device).double()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.1)
    images, labels = torch.rand(6, 3, 8, 8).double(), torch.randint(3, (6,))
    return model, images.to(device), labels.to(device), torch.tensor([0, 0, 0, 1, 1, 1], device=device)


def test_the_meta_term_alone_matches_finite_differences_of_a_real_step(problem):
    model, images, labels, domains = problem

    def loss_after_a_real_step(direction, distance):
        moved = copy.deepcopy(model)
        for parameter, change in zip(moved.generator.parameters(), direction, strict=True):
            parameter.data += distance * change
        F.cross_entropy(moved(images), labels).backward()
        torch.optim.SGD(moved.network.parameters(), lr=0.3).step()
        return in_domain_loss(moved, images, labels, domains).item()

    meta = generator_losses(model, images, labels, domains, step_size=0.3)["meta"]
    gradients = torch.autograd.grad(meta, list(model.generator.parameters()))
    assert meta.item() == pytest.approx(loss_after_a_real_step(gradients, 0.0))
    for _ in range(3):
        direction = [torch.randn_like(gradient) for gradient in gradients]
        slope = (loss_after_a_real_step(direction, 1e-6) - loss_after_a_real_step(direction, -1e-6)) / 2e-6
        assert abs(slope) > 1e-4
        assert float(sum((g * d).sum() for g, d in zip(gradients, direction, strict=True))) == pytest.approx(
            slope, 1e-5
        )


def test_the_look_ahead_leaves_the_model_and_its_batchnorm_buffers_alone(problem):
    model, *batch = problem
    before = copy.deepcopy(model.state_dict())
    sum(generator_losses(model.train(), *batch, step_size=0.3).values()).backward()
    assert "network.1.running_mean" in before
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_in_domain_weights():
    assert in_domain_weights(torch.tensor([1, 0]), 3, 5)[:, :, 4].tolist() == [[0.5, 0, 0.5], [0.5, 0.5, 0]]


@pytest.mark.parametrize(("reduction", "divisor"), [("mean", 5), ("sum", 1)])
def test_prior_and_entropy_against_plain_loops(reduction, divisor):
    weights, domains = torch.randn(4, 3, 5).softmax(dim=1), torch.tensor([0, 1, 1, 0])
    prior = -sum(math.log(weights[i, domains[i] + 1, k]) for i in range(4) for k in range(5)) / divisor / 4
    shares = [float(weights[i, s].sum()) / divisor for i in range(4) for s in range(3)]
    assert float(prior_loss(weights.log(), domains, reduction)) == pytest.approx(prior, 1e-5)
    assert float(entropy_loss(weights.log(), reduction)) == pytest.approx(
        sum(w * math.log(w) for w in shares) / 4, 1e-5
    )


def test_a_starved_group_keeps_the_losses_and_their_gradients_finite():
    logits = torch.tensor([[[-500.0], [500.0], [-500.0]]], requires_grad=True)
    log_weights = logits.log_softmax(dim=1)
    (prior_loss(log_weights, torch.tensor([1])) + entropy_loss(log_weights)).backward()
    assert logits.grad.flatten().tolist() == [0, 1, -1]

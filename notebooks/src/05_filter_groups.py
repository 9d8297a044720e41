# %% [markdown]
# # 5. Filter groups
#
# **With several source domains, must one set of filters serve them all? Or can a new image borrow the filters of
# the sources that it resembles?**
#
# By the end of this lesson you can
#
# - build F-Conv, the layer in *Learning to Weight Filter Groups for Robust Classification* (DSFG; Yuan et al.);
# - train it within each domain and across domains;
# - read from its weights which source a new image leans on, and say when that helps.
#
# **You need** convolutions, softmax and a PyTorch training loop. From lesson 1: we train on *source* domains and test
# on an unseen *target*. Now there are three sources, and in training we know which one each image comes from.
# Equation and figure numbers are the paper's. Allow 90 minutes.

# %%
import torch
import torch.nn.functional as F
from torch import nn

import dglab
from dglab import dsfg, explorers, plots
from dglab.course import scaled
from dglab.experiments import group_weights
from dglab.models import ConvNetSettings, input_of

torch.manual_seed(0)
bars = dglab.load_domains("bars")
rows = {name: domain.images[domain.labels == 0][:12] for name, domain in bars.items()}
plots.image_rows(rows, 'Four domains. Every image here has the label "horizontal"')

# %% [markdown]
# ## A problem that one set of filters handles badly
#
# Each image has a red, a green and a blue bar. One of them is the *true* bar, and its direction is the label. The
# other two are random. Before you read on, can you find the rule?
#
# The background's tint says which bar is true. `red`, `green` and `blue` are our sources. `orange` is the target:
# its tint is new, but closest to red's, and its true bar is red too.
#
# A filter that looks for horizontal bars in the red channel is perfect for one source, and pure noise for the other
# two. A filter that treats the channels alike takes a majority vote, and the true bar is in the majority only 75% of
# the time. What we want is a *different filter for each image*.
#
# ## F-Conv
#
# An ordinary convolution has $K$ filters. F-Conv has $S + 1$ **groups** of $K$ filters: group 0 is **shared**, and
# each of the $S$ sources owns one more. Each image $x$ comes with weights $W_{sk}$, which sum to 1 over the groups.
# Feature map $k$ is a weighted mean of every group's version of it (Eq. 1):
#
# $$h_k = \sum_{s=0}^{S} W_{sk} \, (\mathcal F_{sk} * x).$$
#
# Here is $h_0$ for one image, straight from the equation:

# %%
images = bars["red"].floats()[:2]
filters = torch.randn(4, 5, 3, 3, 3)  # (group, filter, channel, height, width)
weights = torch.randn(2, 4, 5).softmax(dim=1)  # (image, group, filter)

maps = torch.stack([F.conv2d(images, group) for group in filters], dim=1)  # (image, group, filter, height, width)
h_0 = sum(weights[0, s, 0] * maps[0, s, 0] for s in range(4))
h_0.shape

# %% [markdown]
# ### Exercise 1: Eq. 1
#
# Do that for all images and all filters.
#
# <details><summary>Hint</summary>
#
# `weights[..., None, None]` broadcasts over the pixels.
#
# </details>


# %%
def mix_maps(maps, weights):
    """maps: (image, group, filter, height, width); weights: (image, group, filter). Drops the group axis."""
    # BEGIN SOLUTION
    return (weights[..., None, None] * maps).sum(dim=1)
    # END SOLUTION


dglab.check(mix_maps)

# %% [markdown]
# That costs one convolution per group. But convolution is linear in the filter, so
# $h_k = \big(\sum_s W_{sk} \mathcal F_{sk}\big) * x$. We can mix the *filters*, which are tiny, and convolve once.
#
# ### Exercise 2: a filter bank for each image
#
# <details><summary>Hint</summary>
#
# Broadcast and sum again, or name the axes in `torch.einsum("nsk,skchw->?????", weights, filters)`, and fill in the
# five of the output.
#
# </details>


# %%
def mix_filters(filters, weights):
    """filters: (group, filter, channel, h, w); weights: (image, group, filter).

    Returns (image, filter, channel, h, w).
    """
    # BEGIN SOLUTION
    return torch.einsum("nsk,skchw->nkchw", weights, filters)
    # END SOLUTION


if dglab.check(mix_filters):
    print("The same h_0:", torch.allclose(F.conv2d(images[0], mix_filters(filters, weights)[0])[0], h_0, atol=1e-5))

# %% [markdown]
# `dglab.FConv` works this way. It starts by copying a convolution into every group, so a pretrained network loses
# nothing by the swap, whatever the weights:

# %%
conv = nn.Conv2d(3, 5, 3)
layer = dglab.FConv.from_conv(conv, n_domains=3)
print("Equal to the convolution:", torch.allclose(layer(images, weights), conv(images), atol=1e-5))

# %% [markdown]
# ## Training in a domain
#
# How does a group come to *belong* to a source? In the **in-domain** stage we take a batch from one source, and fix
# the weights by hand: a half on the shared group, and a half on that source's own (Eq. 2). The shared group then
# learns from every source, and each other group from just one.
#
# ### Exercise 3: the in-domain weights
#
# Sources are numbered from 0, so source `s` owns group `s + 1`.
#
# <details><summary>Hint</summary>
#
# Start from zeros. `weights[torch.arange(len(domains)), domains + 1]` picks each image's own group.
#
# </details>


# %%
def in_domain_weights(domains, n_groups, n_filters):
    """domains: (image,), each image's source. Returns (image, n_groups, n_filters)."""
    # BEGIN SOLUTION
    weights = torch.zeros(len(domains), n_groups, n_filters)
    weights[:, 0] = 0.5
    weights[torch.arange(len(domains)), domains + 1] = 0.5
    return weights
    # END SOLUTION


dglab.check(in_domain_weights)

# %% [markdown]
# ## Training across domains
#
# A test image has no domain label, so something must choose its weights. That is the **generator**: one convolution,
# one dense layer and a softmax over the groups, $W = G(x)$ (Eq. 3). In the **cross-domain** stage we rehearse the
# test: we classify a mixed batch with the generator's weights. Its cross-entropy is $\mathcal L_\text{cross}$ (Eq. 4).
#
# The generator learns from that loss, and from two more. The **prior** loss tells it to recognise the sources, by
# putting weight on each image's own group, $d(x)$, which is its source plus 1 (Eq. 5):
#
# $$\mathcal L_\text{prior} = -\operatorname{mean}_{x, k} \; \log W_{d(x), k}.$$
#
# ### Exercise 4: the prior loss
#
# <details><summary>Hint</summary>
#
# The index from exercise 3 gives an (image, filter) tensor.
#
# </details>


# %%
def prior_loss(weights, domains):
    """weights: (image, group, filter); domains: (image,). Returns a scalar."""
    # BEGIN SOLUTION
    return -weights[torch.arange(len(domains)), domains + 1].log().mean()
    # END SOLUTION


dglab.check(prior_loss)

# %% [markdown]
# Alone, the prior would put *all* the weight on one group. The **entropy** loss pushes back, toward an even spread.
# With $\bar W_s$ the mean of group $s$'s weights over the filters, for one image (Eq. 6):
#
# $$\mathcal L_\text{entropy} = \operatorname{mean}_x \sum_s \bar W_s \log \bar W_s .$$
#
# ### Exercise 5: the entropy loss
#
# <details><summary>Hint</summary>
#
# Three reductions, in this order: a mean over filters, a sum over groups, a mean over images.
#
# </details>


# %%
def entropy_loss(weights):
    """weights: (image, group, filter), all above zero. Returns a scalar."""
    # BEGIN SOLUTION
    shares = weights.mean(dim=2)
    return (shares * shares.log()).sum(dim=1).mean()
    # END SOLUTION


dglab.check(entropy_loss)

# %% [markdown]
# The generator minimises $\mathcal L_\text{cross} + \alpha \mathcal L_\text{prior} + \beta \mathcal L_\text{entropy}$
# (Eq. 7). The paper writes sums where we take means; $\alpha$ and $\beta$ only have a meaning once that is settled.
# Here is the whole algorithm, apart from one more term that is lesson 6's subject. The network is tiny: four
# filters, then each map's largest value, then a linear layer. The library's prior and entropy losses take $\log W$,
# since $W$ itself can round to zero.

# %%
network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 2))
model = dglab.add_filter_groups(network, n_domains=3)  # has a .network and a .generator
for_network, for_generator = (torch.optim.Adam(part.parameters(), 0.01) for part in (model.network, model.generator))
sources = [bars[name].train for name in ("red", "green", "blue")]


def draw(source, n):
    chosen = torch.randint(len(source), (n,))
    return source.images[chosen] / 255, source.labels[chosen]


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


for _ in range(200):
    for s, source in enumerate(sources):  # in each domain
        x, y = draw(source, 12)
        descend(for_network, F.cross_entropy(model(x, dsfg.in_domain_weights(torch.tensor([s]), 4, 4)), y))

    x, y = (torch.cat(parts) for parts in zip(*(draw(source, 4) for source in sources), strict=True))
    descend(for_network, F.cross_entropy(model(x), y))  # across domains

    log_w, d = model.generator.log_weights(x), torch.arange(3).repeat_interleave(4)  # the generator
    cross = F.cross_entropy(model(x, log_w.exp()), y)
    descend(for_generator, cross + 1.0 * dsfg.prior_loss(log_w, d) + 0.002 * dsfg.entropy_loss(log_w))

for name, score in dglab.evaluate(model, bars).items():
    mean_weights = ", ".join(f"{w:.2f}" for w in group_weights(model, bars[name].test.images).mean(dim=0))
    print(f"{name:7} accuracy {score['accuracy']:4.0%}   weights on shared, red, green, blue: {mean_weights}")

# %% [markdown]
# The generator has never seen `orange`, and it lends it the red group. That is the mechanism. Now let us test it
# against controls, with five seeds each. (These recipes average each map instead of taking its largest value.)
#
# **Predict.** Rank these on `orange`: four shared filters; sixteen shared filters (as many as all four groups
# together); groups with no generator, simply averaged; and DSFG.

# %%
import pandas as pd

contenders = {
    "4 shared filters": {"recipe": "baseline_bars"},
    "16 shared filters": {"recipe": "baseline_bars", "network": ConvNetSettings((16,), first_kernel=3, pooled_size=1)},
    "groups, averaged": {"recipe": "dsfg_bars", "stages": "in_domain"},
    "groups and generator": {"recipe": "dsfg_bars"},
}
results = []
for label, settings in contenders.items():
    for seed in range(5):
        run = dglab.train(**settings, data=bars, target="orange", seed=seed, device="cpu", progress=False)
        scores = {name: score["accuracy"] for name, score in dglab.evaluate(run, bars).items()}
        results.append(pd.Series({"mean of sources": run.validation_accuracy, "orange": scores["orange"]}, name=label))
plots.seed_spread(pd.DataFrame(results), "Bars, five seeds each", xlabel="accuracy (%)")

# %% [markdown]
# Groups win, and only together with the generator. But look at the plain networks. Even four filters beat the 75%
# vote on the sources, and sixteen master them, since a filter's bias and its ReLU can switch it on for one tint and
# off for the others. Given enough filters, a network can do its own routing. Keep that in mind as we turn to digits.
#
# ## Digits
#
# We leave `blended` out, and train on the other three. The network has three convolutions, and the first is an
# F-Conv with 16 filters in each group.

# %%
domains = dglab.load_domains("bundled")
run = dglab.train("dsfg", domains, target="blended", steps=scaled(400), watch=explorers.LiveCurve())

# %% [markdown]
# The paper's **Figure 5** shows each group's feature maps for one image. Here is ours.
#
# **Predict.** The groups started as copies of each other. How different are they now?

# %%
explorers.group_filters(run, domains)

# %% [markdown]
# They are variations on a theme; choose "minus their mean" to see only the differences. They have to be: the next
# layer is shared, so filter $k$ must mean roughly the same in every group.
#
# Now take the generator's place. Can you find a mix that beats it on `blended`? What happens to `printed` if you
# give it only the `optical` group? (You are peeking at the target, which the generator could not.)

# %%
explorers.mix_groups(run, domains)

# %% [markdown]
# ## Which source does a target lean on?
#
# The paper's **Figure 4** has a row for each target: the mean weights of its images, in a model that left it out.
# dglab ships those models, with our default $\alpha = 0.1$ and with the paper's $\alpha = 50$.
#
# **Predict.** `blended` has MNIST's handwriting and `printed`'s colours. Which group will it choose? And what will a
# strong prior do to the shared group?

# %%
ours = {name: "dsfg" if name == "blended" else f"dsfg_without_{name}" for name in domains}
runs = {
    "α = 0.1": [dglab.load_run(name) for name in ours.values()],
    "α = 50, as in the paper": [dglab.load_run(f"dsfg_alpha_50_without_{name}") for name in domains],
}
explorers.weight_heatmap(runs, domains)

# %% [markdown]
# `blended` leans on `printed`. The prior trains the generator to tell the sources apart, and colour is the easiest
# way to do so; it has no reason to notice handwriting. (In the paper, MNIST-M leans on MNIST instead.) The shared
# group gets little, and at $\alpha = 50$ next to nothing: the prior never rewards it.
#
# Draw a digit, and watch its weights. Then change the ink, and the pen. Does the generator go by shape or by style?

# %%
explorers.draw_a_digit(dglab.load_model("dsfg"))

# %% [markdown]
# ## Must the domains look alike inside?
#
# An older idea is to make the sources *indistinguishable*. DANN (Ganin et al., 2016) trains a critic to name the
# source from the last layer's features, and trains the network to fool it. The DSFG paper's **Figure 1** is a sketch
# that sets this against its own aim: let the sources stay apart, and place the target among them. Here is that
# figure from real models, for the classes 1 and 2. t-SNE draws each image's features as a point in the plane. It
# keeps near points near; long distances in it mean little.

# %%
from sklearn.manifold import TSNE

images, names, labels = [], [], []
for name, domain in domains.items():
    for label in (1, 2):
        images.append(domain.test.floats()[domain.test.labels == label][:35])
        names, labels = names + [name] * 35, labels + [str(label)] * 35

points = {}
for title, name in {"Baseline": "baseline", "DANN": "dann", "DSFG": "dsfg"}.items():
    trained = dglab.load_model(name)
    classifier = trained.network.classifier if name == "dsfg" else trained.classifier
    features = input_of(classifier, trained, torch.cat(images))
    points[title] = torch.tensor(TSNE(random_state=0).fit_transform(F.normalize(features).numpy()))
plots.embeddings(points, names, labels, target="blended")

# %% [markdown]
# The real pictures differ less than the paper's sketch does. In all three, DANN included, `optical` keeps clusters of
# its own, and the target lies among `mnist` and `printed`. Pictures like these suggest; only scores decide.
#
# **Predict.** On the bars, groups were worth some 30 points over the same number of shared filters. How many are they
# worth here?

# %%
plots.accuracy_bars(
    {name: dglab.evaluate(name, domains) for name in ("baseline", "dann", "dsfg")}, "blended is the target"
)

# %% [markdown]
# A few at most, and this is one seed and one target. Lesson 6 makes the full comparison. The bars were built so that
# the sources need *conflicting* filters, and so that the target is much like one of them. Digits are not like that:
# an edge detector serves all of them.
#
# ## What you learned
#
# - F-Conv mixes a shared group of filters with one group per source, by weights that depend on the image.
# - The in-domain stage gives each group its source. The cross-domain stage rehearses the test.
# - The generator's weights show which source a target resembles, in the generator's eyes.
#
# **Where this fails.** The weights only blend what the sources provide, so a target unlike all of them gets no new
# filter. And looking like a source is not the same as needing its filters.
#
# **Open questions**
#
# 1. Suppose that `orange` kept its tint, but had its true bar in the green channel. What would DSFG score, and what
#    would the majority vote score?
# 2. `add_filter_groups` can convert several layers. Would later layers gain more from groups, or less?
# 3. Could the groups find domains by themselves, with no domain labels and so no prior?

# %% [markdown]
# # 4. Learning meta features
#
# **Can a network grow its own vocabulary out of noise, and under which shifts does that vocabulary help?**
#
# By the end of this lesson you can
#
# - learn atoms by gradient descent, find the dead ones, and revive them;
# - build a BoMF module and train it in a CNN, and see what goes wrong when one `detach` is missing;
# - say under which shifts BoMF helps and why, and test it against a fair control.
#
# **You need** a PyTorch training loop, and `detach`. From lessons 2 and 3: a BoMF layer cuts its input into *patches*,
# chooses a few *atoms* for each (its *support*; the choosing is *addressing*, by ISTA or OMP), fits their weights
# $\beta$ by least squares, and folds the fits back together. Figure and equation numbers are those of the MetaCNN
# paper (Wan et al., CVPR 2022). Allow 90 minutes.

# %%
import math
from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import nn

import dglab
from dglab import explorers, plots
from dglab.bomf import Windows
from dglab.course import diagrams, scaled, yours_or_ours
from dglab.data import Shift
from dglab.experiments import accuracy, pick_device
from dglab.papers import current_records
from dglab.sweeps import tidy

device = pick_device()
print("Networks train on:", device)
torch.manual_seed(0)
domains = dglab.load_domains("bundled")
mnist = domains["mnist"]

WINDOW = (3, 9, 9)
shipped = dglab.load_model("metacnn")  # the paper's network, trained on mnist
noise = F.normalize(torch.randn(100, 243), dim=1)
plots.dictionaries({"Random atoms": noise, "Atoms after training": shipped.features.bomf1.atoms}, WINDOW)

# %% [markdown]
# ## Learning a dictionary
#
# <!-- picture --> <!-- slide: From lessons 2 and 3: a BoMF layer cuts its input into *patches*, and chooses a few
# *atoms* for each. These are the patch's *support*, and the choosing is *addressing*, by ISTA or OMP. The layer fits
# the atoms' weights $\beta$ by least squares, and folds the fits back together. -->
#
# To fit patches we need atoms, and to improve the atoms we need the fits. So we take turns between the two jobs,
# once per batch, as k-means does, and as [Olshausen and Field (1996)](https://doi.org/10.1038/381607a0) did when they
# learned edge detectors from photographs:
#
# 1. Hold the atoms $M$ fixed, and find each patch's support and weights $\beta$.
# 2. Hold $\beta$ fixed, and take a gradient step on the atoms, to lower $\lVert \hat p - p \rVert^2$. Here
#    $\hat p = \beta M_p$ is the fit to the patch $p$, and $M_p$ holds its chosen atoms.
# 3. Scale each atom back to unit length.
#
# In step 2, a chosen atom $m_j$ has the gradient $2 \beta_j (\hat p - p)$: a step adds to it $\beta_j$ times what the
# fit still lacks, $p - \hat p$. An atom that wasn't chosen gets no gradient.
#
# Without step 3, a long atom would have large correlations with all patches, and every patch would choose it.
#
# ### Exercise 1 (build): unit atoms
#
# Scale each atom to length 1. (The paper writes $m / \lVert m \rVert^2$ for this step, which doesn't do that.)
#
# <details><summary>Hint</summary>
#
# Each row needs its own divisor. Look up `norm`, and keep its result as a column so that it broadcasts.
#
# </details>


# %%
def unit_atoms(atoms):
    """atoms: (atom, dim). Returns them, each with length 1."""
    # BEGIN SOLUTION
    return atoms / atoms.norm(dim=1, keepdim=True)
    # END SOLUTION


dglab.check(unit_atoms)

# %% [markdown]
# <!-- notes --> Here are the three steps, with <!-- slide: We try these three steps with --> the simplest addressing:
# each patch takes its one best atom, and $\beta$ is their correlation. <!-- notes --> This problem is so small that it
# stays on the CPU.
#
# **Predict.** We start from 100 random atoms. How many will end up looking like parts of digits: about 10, about 50,
# or about 90?

# %%
untrained = dglab.BoMF(WINDOW, stride=(1, 2, 2), n_atoms=100, n_active=1)
patches = untrained.steps(mnist.train.floats()[:200]).patches
patches = patches[patches.mean(dim=1) > 0.02]  # leave out the blank ones


def learn_atoms(choose):
    atoms = noise.clone().requires_grad_()  # on the CPU
    optimizer = torch.optim.Adam([atoms], lr=0.01)
    for _ in range(400):
        batch = patches[torch.randint(len(patches), (512,))]
        correlations = batch @ atoms.detach().T  # 1. address and fit
        support = choose(correlations)
        beta = correlations.gather(1, support)
        loss = (beta * atoms[support[:, 0]] - batch).square().sum(dim=1).mean()
        optimizer.zero_grad()
        loss.backward()  # 2. move the chosen atoms
        optimizer.step()
        atoms.data = F.normalize(atoms.data, dim=1)  # 3. back to unit length
    return atoms.detach()


greedy = learn_atoms(lambda correlations: correlations.abs().argmax(dim=1, keepdim=True))
plots.dictionaries({"After 400 steps": greedy}, WINDOW)

# %% [markdown]
# About half of the atoms are still noise.
#
# ## Dead atoms
#
# An atom that a few patches choose early in training improves, and so more patches choose it. An atom that no patch
# chooses gets no gradient. It never improves, and so it is never chosen later. We call such an atom **dead**.
#
# ### Exercise 2: find the dead atoms
#
# `support[i]` lists the atoms that patch `i` chose. In the library a blank patch needs no atoms, and such an empty
# slot holds the number `n_atoms`. Return the indices of the atoms that no patch chose, in rising order.
#
# <details><summary>Hint</summary>
#
# Count how often each atom is chosen, and find the counts that are zero. Be careful with two cases. The last atoms
# may never appear in `support`. And the number `n_atoms` marks an empty slot, so don't count it as an atom.
#
# </details>


# %%
def dead_atoms(support, n_atoms):
    """support: (patch, slot). Returns a 1-D tensor of indices."""
    # BEGIN SOLUTION
    uses = support.flatten().bincount(minlength=n_atoms)[:n_atoms]
    return (uses == 0).nonzero().flatten()
    # END SOLUTION


if dglab.check(dead_atoms):
    dead = dead_atoms((patches @ greedy.T).abs().argmax(dim=1, keepdim=True), 100)
    print(f"{len(dead)} atoms are dead. The first:", *(int(atom) for atom in dead[:10]))

# %% [markdown]
# The paper's remedy is a *usage bias*, which it describes in a few sentences: favour the atoms that are rarely updated.
# Ours works like this. An atom's **usage** $u$ is a running mean of how often it is chosen, scaled so that 1 is an
# even share. During training, and only then, its score, the magnitude of its correlation, is multiplied by
#
# $$\text{boost} = 1 + 4 \cdot \max(0,\; 1 - u / 0.25).$$
#
# So the score of an atom that is never chosen is multiplied by 5. From $u = 0.25$ upward, the boost is 1.
#
# ### Exercise 3 (build): the usage bias
#
# For each patch, return the `n_active` atoms with the largest boosted magnitude of correlation, best first.
#
# <details><summary>Hint</summary>
#
# There is one boost for each atom, and it broadcasts over the patches. For a tensor, `clamp` does the work of the
# formula's max. `topk` does the ranking, and returns both the values and their indices.
#
# </details>


# %%
def biased_choice(correlations, usage, n_active):
    """correlations: (patch, atom); usage: (atom,). Returns indices, (patch, n_active)."""
    # BEGIN SOLUTION
    boost = 1 + 4 * (1 - usage / 0.25).clamp(min=0)
    return (correlations.abs() * boost).topk(n_active).indices
    # END SOLUTION


dglab.check(biased_choice)


# %% [markdown]
# Now we learn the atoms again, with the usage bias. <!-- notes --> It chooses them by your `biased_choice`.

# %%
bias = yours_or_ours(biased_choice)


def biased_rule():
    """Return a rule for choosing, which keeps its own running mean of the usage."""
    usage = torch.ones(100)

    def choose(correlations):
        support = bias.biased_choice(correlations, usage, 1)
        uses = support.flatten().bincount(minlength=100).float()
        usage.lerp_(uses / uses.mean(), 0.05)
        return support

    return choose


def n_dead(atoms):
    return 100 - len((patches @ atoms.T).abs().argmax(dim=1).unique())


results = {"No bias": greedy, "Usage bias": learn_atoms(biased_rule())}  # on the CPU again
plots.dictionaries({f"{name}: {n_dead(atoms)} dead": atoms for name, atoms in results.items()}, WINDOW)

# %% [markdown]
# The paper gives no numbers for the bias, so here is the reason for our 4. A dead atom is still a random direction in
# 243 dimensions. Its correlation with a patch of unit length is about $1 / \sqrt{243} = 0.06$, and with its best
# patch about three times that. A trained atom reaches about 0.9. So a dead atom needs a factor of roughly
# $0.9 / 0.18 = 5$ before any patch chooses it, which is $1 + 4$. The boost ends at $u = 0.25$, and not at 1, because
# common strokes *should* be used more than rare ones.
#
# ## Inside a CNN

# %%
diagrams.metacnn()

# %% [markdown]
# **MetaCNN** puts a BoMF before each convolution; the upper row is the paper's Table 1. A BoMF's output has its
# input's shape, so the other layers are those of a plain network. Before all of them, the pixels are moved from [0, 1]
# to [−1, 1].
#
# The first BoMF works on the image. The second works on 64 feature maps, where a window through all channels would
# hold 1,600 values. So its window takes four channels at a time, and slides over the channels too. One dictionary
# serves every place.

# %%
diagrams.channel_window()

# %% [markdown]
# The network is trained on the sum of two losses, the paper's Eq. 3:
#
# $$\mathcal L = \alpha_1 \lVert \beta M_p - p \rVert^2 + \alpha_2\, \mathcal L_\text{classification}.$$
#
# <!-- picture: MetaCNN's layers --> <!-- slide: The numbers $\alpha_1$ and $\alpha_2$ weigh the two losses. --> Which
# part of the network learns from which loss? In the diagram of MetaCNN, a double bar marks each path that gradients
# may not take.
#
# | | reconstruction | classification |
# | --- | --- | --- |
# | the atoms | yes, with $\beta$ held fixed | yes, with $\beta$ held fixed |
# | the layer's input $p$, and so the layers before it | **no** | yes, through the least-squares fit |
#
# The **no** is the double bar on the arrow from the patches to the loss. It matters in the second layer, whose
# patches are made by the first convolution. Later you will remove that bar, and see what the convolution does.
#
# ### Exercise 4 (build): the reconstruction loss
#
# Return the squared error, summed over each patch's values and averaged over the patches. Its gradient must reach
# the atoms, and nothing else; the check looks at the gradients too.
#
# <details><summary>Hint</summary>
#
# `codes` holds $\beta$, with zeros off the support, so one product gives $\beta M_p$. Then read the diagram: which
# arrows into the loss have a bar?
#
# </details>


# %%
def reconstruction_loss(codes, atoms, patches):
    """codes: (patch, atom); atoms: (atom, dim); patches: (patch, dim). Returns a scalar tensor."""
    # BEGIN SOLUTION
    return (codes.detach() @ atoms - patches.detach()).square().sum(dim=1).mean()
    # END SOLUTION


dglab.check(reconstruction_loss)

# %% [markdown]
# ### Exercise 5: the paper's schedule
#
# At first the atoms are noise, and the classifier sees little of use. So the paper first gives most weight to
# reconstruction, and later to classification. $\alpha_1$ falls from 2 to 0 along half a cosine wave, reaching 0 at
# `epoch == n_epochs`. $\alpha_2$ rises in a straight line from 0.1 at epoch 0 to 1 at epoch 10, and stays there.
#
# <details><summary>Hint</summary>
#
# Write down both weights at the epochs 0, 10 and `n_epochs`. A cosine runs from 1 to −1 over half a wave; how
# must you shift it? The arguments are plain numbers, so use `math`.
#
# </details>


# %%
def loss_weights(epoch, n_epochs):
    """Returns two numbers: alpha_1, alpha_2."""
    # BEGIN SOLUTION
    alpha_1 = 1 + math.cos(math.pi * epoch / n_epochs)
    alpha_2 = min(1, 0.1 + 0.9 * epoch / 10)
    return alpha_1, alpha_2
    # END SOLUTION


dglab.check(loss_weights)

# %% [markdown]
# ## Your own layer
#
# <!-- slide: In this lesson you write a BoMF layer yourself. To keep it quick, it addresses in one step: each patch
# takes the four atoms with the largest boosted scores. We train a small MetaCNN with two such layers on `mnist`, for
# 400 steps, on the two losses of Eq. 3. -->
#
# <!-- notes --> Three more pieces make a BoMF module. To keep it quick, it addresses in one step, by your
# `biased_choice`. That is the first iteration of lesson 3's ISTA.
#
# ### Exercise 6 (build): codes
#
# Choose each patch's atoms with `biased_choice`. Then fit their weights by least squares. With the chosen atoms in the
# rows of $M_p$, and a small ridge for safety, $\beta$ solves
#
# $$(M_p M_p^\top + 10^{-4} I)\, \beta^\top = M_p\, p^\top .$$
#
# Return the weights as *codes*: a row for each patch, with a column for every atom, and zeros off the support. The
# gradient must be able to reach the patches. Your layer will train on `device`, so make $I$ on the atoms' device.
#
# <details><summary>Hint</summary>
#
# `atoms[support]` is a stack of $M_p$, of shape (patch, n_active, dim), and `.mT` transposes each matrix of a stack.
# `torch.linalg.solve` takes a stack of systems. The right side holds the chosen atoms' correlations: `gather` fetches
# them by index. Give it a last axis of length 1. At the end, `scatter` puts the weights into a tensor of zeros.
#
# </details>


# %%
def sparse_codes(patches, atoms, usage, n_active):
    """patches: (patch, dim); atoms: (atom, dim); usage: (atom,). Returns (patch, atom)."""
    # BEGIN SOLUTION
    correlations = patches @ atoms.T
    support = biased_choice(correlations, usage, n_active)
    chosen = atoms[support]  # (patch, slot, dim)
    gram = chosen @ chosen.mT + 1e-4 * torch.eye(n_active, device=atoms.device)
    beta = torch.linalg.solve(gram, correlations.gather(1, support)[:, :, None])
    return torch.zeros_like(correlations).scatter(1, support, beta[:, :, 0])
    # END SOLUTION


dglab.check(sparse_codes)

# %% [markdown]
# ### Exercise 7 (build): the running usage
#
# Count the patches that use each atom, and scale the counts so that their mean is 1. Return a new usage that is 95%
# the old one and 5% this.
#
# <details><summary>Hint</summary>
#
# An atom is used wherever its code is not zero. The `biased_rule` cell above does the same from a support, but in
# place, which yours must not.
#
# </details>


# %%
def updated_usage(usage, codes):
    """usage: (atom,); codes: (patch, atom). Returns (atom,)."""
    # BEGIN SOLUTION
    uses = (codes != 0).sum(dim=0).float()
    return 0.95 * usage + 0.05 * uses / uses.mean()
    # END SOLUTION


dglab.check(updated_usage)

# %% [markdown]
# ### Exercise 8 (build): the module
#
# In `__init__`, make `self.atoms`: a parameter of Gaussian random atoms, scaled to unit length. Also register a
# *buffer* called `usage`, of ones. A buffer is saved with the module, but no optimizer moves it.
#
# In `forward`, cut the features into patches with `self.windows.unfold(features)`, which returns (patch, dim). Find
# the patches' codes, and rebuild the patches from the codes. `self.windows.fold(rebuilt)` then turns the rebuilt
# patches into an output with the features' shape. Return that output, the codes and the patches. Two rules:
#
# - The atoms learn with $\beta$ held fixed. So they get no gradient through the *finding* of the codes, only through
#   the rebuilding. The features do get one through the codes.
# - Use the usage bias, and update `self.usage`, only in training mode.
#
# <details><summary>Hint</summary>
#
# The atoms appear twice in `forward`: once in `sparse_codes`, and once in the rebuilding. Detach one of the two.
# `self.training` is true in training mode. In eval mode, give `sparse_codes` a usage for which every boost is 1.
#
# </details>


# %%
class AtomLayer(nn.Module):
    def __init__(self, windows, dim, n_atoms, n_active):
        super().__init__()
        self.windows, self.n_active = windows, n_active
        # BEGIN SOLUTION
        self.atoms = nn.Parameter(unit_atoms(torch.randn(n_atoms, dim)))
        self.register_buffer("usage", torch.ones(n_atoms))
        # END SOLUTION

    def forward(self, features):
        """features: (image, channel, height, width). Returns the output, the codes and the patches."""
        # BEGIN SOLUTION
        patches = self.windows.unfold(features)
        usage = self.usage if self.training else torch.ones_like(self.usage)
        codes = sparse_codes(patches, self.atoms.detach(), usage, self.n_active)
        if self.training:
            self.usage = updated_usage(self.usage, codes)
        output = self.windows.fold(codes @ self.atoms)
        return output, codes, patches
        # END SOLUTION


dglab.check(AtomLayer)

# %% [markdown]
# <!-- notes --> Here is a small MetaCNN around two of your layers, and its training loop. The loop is Eq. 3, with your
# schedule, and it scales the atoms back to unit length after each update. It also keeps a few copies of the network on
# the way.

# %%
built = yours_or_ours(unit_atoms, reconstruction_loss, loss_weights, AtomLayer)


class TinyMetaCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.bomf1 = built.AtomLayer(Windows((3, 32, 32), WINDOW, (1, 4, 4)), 243, n_atoms=64, n_active=4)
        self.conv1 = nn.Sequential(nn.Conv2d(3, 16, 5), nn.MaxPool2d(2), nn.ReLU())
        self.bomf2 = built.AtomLayer(Windows((16, 14, 14), (4, 5, 5), (4, 3, 3)), 100, n_atoms=64, n_active=4)
        self.rest = nn.Sequential(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(800, 10))

    def run(self, images):
        """The logits, and each layer's codes, atoms and patches."""
        rebuilt, codes1, patches1 = self.bomf1(2 * images - 1)
        rebuilt, codes2, patches2 = self.bomf2(self.conv1(rebuilt))
        return self.rest(rebuilt), [(codes1, self.bomf1.atoms, patches1), (codes2, self.bomf2.atoms, patches2)]

    def forward(self, images):
        return self.run(images)[0]


def random_batch(source):
    """Return 32 training images and their labels, on the device."""
    chosen = torch.randint(len(source.train), (32,))
    return source.train.images[chosen].to(device) / 255, source.train.labels[chosen].to(device)


def train_metacnn(source, reconstruction, n_steps):
    """Return a trained network, its copies by step, and the size of its first convolution's features at each step."""
    torch.manual_seed(0)
    model, copies, sizes = TinyMetaCNN().to(device), {}, []
    groups = [
        {"params": [model.bomf1.atoms, model.bomf2.atoms], "lr": 0.01},
        {"params": [*model.conv1.parameters(), *model.rest.parameters()], "lr": 0.002},
    ]
    optimizer = torch.optim.Adam(groups)
    for step in range(n_steps):
        if step in (0, 2, 4, 6, 8, 10, 15, 20, 30, 40, 60, 100, 200):
            copies[step] = deepcopy(model)
        images, labels = random_batch(source)
        logits, layers = model.run(images)
        alpha_1, alpha_2 = built.loss_weights(120 * step // n_steps, 120)  # as if in the paper's 120 epochs
        error = reconstruction(*layers[0]) + reconstruction(*layers[1])
        loss = alpha_1 * error + alpha_2 * F.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        for layer in (model.bomf1, model.bomf2):
            layer.atoms.data = built.unit_atoms(layer.atoms.data)
        sizes.append(layers[1][2].detach().abs().mean())
    return model.eval(), copies | {n_steps: model}, sizes


STEPS = scaled(400)
yours, by_step, sizes = train_metacnn(mnist, built.reconstruction_loss, STEPS)
print(f"The network gets {accuracy(yours, mnist.test):.0%} of the test digits of mnist right.")

# %% [markdown]
# ### Watch your atoms grow
#
# The network gets over 90% of the `mnist` test digits right. <!-- notes --> The **atlas** shows the atoms
# <!-- slide: The next picture shows the atoms --> that your layer has learned. <!-- notes --> Point at an atom to see
# the patches that match it best.
#
# <!-- notes --> **Play.**
#
# 1. Drag the **training step** back to 0, and then slowly forward. By which step do most atoms look like strokes?
# 2. At the last step, point at the tallest bar under the atoms. What does the most used atom draw?

# %%
explorers.atlas(by_step, mnist)

# %% [markdown]
# <details><summary>Answer</summary>
#
# <!-- picture --> <!-- slide: By about step 20, most atoms look like strokes. The most used atom is almost flat, and
# draws the empty background. -->
#
# 1. <!-- notes --> By about step 20, of 400. The later steps remove the last noise, and change the strokes only slowly.
# 2. It is almost flat, and draws the empty background. That is the commonest patch in a digit's image.
#
# </details>
#
# ### Leave out one `detach`
#
# Now make a mistake on purpose. <!-- notes --> The loss below is Exercise 4's, without the `detach` on the patches.
# <!-- slide: We remove the double bar from the patches to the reconstruction loss. In code, that bar is a
# `detach`. --> <!-- notes --> Its *value* is the same, <!-- slide: The loss's *value* is the same, --> and nothing
# will raise an error.
#
# **Predict.** The first convolution can now lower the reconstruction loss too. What will it do to its features? Will
# the classification loss stop it?


# %%
def leaky_loss(codes, atoms, patches):
    return (codes.detach() @ atoms - patches).square().sum(dim=1).mean()  # to mend it, detach the patches


leaky, _, leaky_sizes = train_metacnn(mnist, leaky_loss, STEPS)
for name, model in (("with the detach", yours), ("without it", leaky)):
    print(f"{name}: {accuracy(model, mnist.test):.0%} on mnist")
lines = {"with the detach": sizes, "without it": leaky_sizes}
plots.curves(
    lines, xlabel="step", ylabel="mean size of a feature", title="The first convolution's output", yscale="log"
)

# %% [markdown]
# The features shrink to less than a tenth of their normal size. This is called *collapse*. If a patch is halved, its
# code is halved too, so its squared error falls to a quarter. A patch of zeros has no error at all.
#
# Only the classification loss keeps the features above zero, and the next convolution learns to amplify what is left.
# That makes this bug hard to find: the reconstruction loss is very low, and the network still gets most digits right.
# Check for collapse whenever a network makes the targets of its own loss. <!-- notes --> Now mend `leaky_loss`, and
# run the cell again. The two curves will then lie on top of each other.
#
# ## Where your layer helps
#
# To know that a gain comes from BoMF, we need a **matched control**: the same network without those layers, trained
# on the same images for as many steps. <!-- notes --> Here it is. (We will use its `blur` later.)


# %%
class PlainCNN(TinyMetaCNN):
    def __init__(self, blur):
        super().__init__()
        del self.bomf1, self.bomf2
        self.blur = Shift(blur=blur)

    def forward(self, images):
        return self.rest(self.conv1(2 * self.blur(images) - 1))


def train_plain(source, blur=0.0):
    torch.manual_seed(0)
    model = PlainCNN(blur).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002)
    for _ in range(STEPS):
        images, labels = random_batch(source)
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.eval()


# %% [markdown]
# Both networks see only clean digits in training. We test them under six shifts: *noise*, *salt and pepper* (each
# colour channel of a pixel may jump to 0 or 1), low *contrast*, *colour* (the digit turns red), *polarity* (the
# negative spreads from left to right) and *rotation*.
#
# **Predict.** The layer can pass on only what a few of its atoms can draw, and its atoms are grey strokes. For each of
# the six shifts, write down whether the network with atoms will be better than the plain one, equal, or worse.

# %%
models = {"plain": train_plain(mnist), "with atoms": yours}
six = ["noise", "salt and pepper", "contrast", "colour", "polarity", "rotation"]


def with_table(explorer):
    """Print the accuracies at full strength, and return the explorer."""
    strongest = explorer.to_frame().query("strength == 1")
    table = strongest.pivot_table("accuracy", "shift", "model", sort=False)
    print("Accuracy (%) at full strength:")
    print((100 * table).round().astype(int).to_string())
    return explorer


with_table(explorers.shift_curves(models, mnist, shifts=six))

# %% [markdown]
# The network with atoms is better under noise and under salt and pepper. At full strength it is 10 points or more
# ahead of the plain network, although neither network saw any noise in training. It is worse under colour, and at the
# lowest contrast. Both networks get most of the negatives wrong, and most of the digits that are turned far. (One of
# them may lead there by many points. Don't trust that lead: it comes from one seed, and both networks have failed.)
#
# **The reason.** The layer projects each patch onto four atoms. Lesson 3 showed what that does to noise. Noise is
# spread evenly over all 243 directions of a patch, so the four chosen directions hold only a few percent of it. A
# stroke lies almost wholly in those four directions.
#
# ### Where your layer gives way
#
# <!-- notes --> The next explorer runs your first layer. It shows <!-- slide: The next picture is from your first
# layer. It shows --> the input, the *composition* that the layer hands to the convolution, and the *residual*, which
# is the part that your atoms remove.
#
# <!-- notes --> **Play.**
#
# 1. Look at **Share removed**. Of the targets, `optical` is grey, and `blended` and `printed` are coloured. Which
#    loses least?
# 2. Press **Draw your own**, and draw a digit. Turn the **noise** up to 1. Can you still read the composition?
# 3. Leave the noise at 1, and raise the **atoms per patch** to 16. Does the composition get better, or worse?

# %%
explorers.composition(yours, domains).set(domain="mnist")

# %% [markdown]
# <details><summary>Answer</summary>
#
# <!-- picture --> <!-- slide: Of the targets, `optical` loses the least, since grey strokes can draw it. `blended` and
# `printed` are coloured. -->
#
# 1. <!-- notes --> `optical` loses the least, since grey strokes can draw it.
# 2. Yes. The digit fades as the noise grows, but it is much easier to read than the input.
# 3. It gets worse. More atoms can draw more of the noise, which comes back as false strokes. The layer removes noise
#    only because it has so few atoms for each patch.
#
# </details>
#
# ### What the layer passes on
#
# Here is the same layer on twelve digits, under three of the shifts.

# %%
rows = {}
for name, shift in {"noise": Shift(noise=0.75), "colour": Shift(redness=1), "polarity": Shift(negative=1)}.items():
    shifted = shift(mnist.test.floats()[:12])
    rebuilt, _, _ = yours.bomf1(2 * shifted.to(device) - 1)
    rows[name] = shifted
    rows[f"{name}, rebuilt"] = (rebuilt + 1) / 2
plots.image_rows(rows, "The input of the first layer, and its output")

# %% [markdown]
# **Where the reason runs out.** The layer removes whatever its atoms can't draw, and it keeps whatever they can draw.
#
# - **Noise** lies outside the atoms, and the digit lies inside. The layer removes the noise and keeps the digit.
#   (Clipping the noise to [0, 1] also brightens the black background, and the layer keeps that grey.)
# - **A red digit** lies mostly outside the grey atoms. The layer keeps only its grey part, which is a faint digit.
# - **A negative** lies inside the atoms. Addressing goes by the *magnitude* of correlations, and composition is linear,
#   so $\text{BoMF}(-x) = -\text{BoMF}(x)$ for any atoms. The layer passes the shift on. It does the same with a change
#   of contrast, and with a rotated stroke, which is still a stroke.
#
# ## A second control: a blur
#
# <!-- notes --> The rebuilt digits above look <!-- slide: The rebuilt digits look --> smooth. A Gaussian blur also
# smooths, and it has no atoms, no ISTA and no extra loss. The paper doesn't test it. We put a blur in front of the
# plain network, both in training and in the test.
#
# **Predict.** Under noise, will the network behind a blur be closer to the plain network, or to the network with
# atoms?

# %%
three = models | {"plain, behind a blur": train_plain(mnist, blur=1.5)}
with_table(explorers.shift_curves(three, mnist, shifts=["noise", "salt and pepper"]))

# %% [markdown]
# Under noise, the blur does about as well as the atoms. So your layer's gain is real, but on these digits a blur
# gives the same gain and costs less. Before you explain a gain by a mechanism, try the simplest thing that could have
# the same effect.
#
# A blur keeps slow changes in brightness and removes fast ones, in the same way for *every* patch. That works here,
# because strokes are wide and most of the noise changes fast. Your layer chooses its four atoms anew for *each* patch.
# That could matter when the signal changes as fast as the noise does.
#
# ## Woven digits
#
# We built the **woven digits** so that the signal changes as fast as the noise. Each digit's ink is a *grating*:
# thin, parallel, light and dark stripes, at a random angle. On average the ink is as bright as the background.
# Gratings at all angles need many atoms, but one grating is a sum of only a few.

# %%
woven = dglab.load_domains("woven_digits", only=["clean", "noise_0.1"])
clean = woven["clean"].test.floats()[:12]
rows = {"clean": clean, "blurred": Shift(blur=1.0)(clean), "with noise": woven["noise_0.1"].floats()[:12]}
plots.image_rows(rows, "Woven digits")

# %% [markdown]
# **Predict.** We train on the clean woven digits, and test with noise. Rank the plain network, a weak blur, a stronger
# blur, and the network with atoms.

# %%
on_woven = {"plain": train_plain(woven["clean"])}
on_woven["with atoms"], _, _ = train_metacnn(woven["clean"], built.reconstruction_loss, STEPS)
for blur in (0.5, 1.0):
    on_woven[f"blur {blur}"] = train_plain(woven["clean"], blur)
tests = {name: domain.test.first(1000) for name, domain in woven.items()}
scores = {name: dglab.evaluate(model, tests, progress=False) for name, model in on_woven.items()}
plots.accuracy_bars(scores, "Trained on the clean woven digits")

# %% [markdown]
# The network with atoms is a few points behind the plain one on the clean digits. Under noise it is the best, by 5
# points or more; the exact lead changes with small details of your code. No blur helps here, because a blur weakens
# the grating as much as it weakens the noise. So choosing a few atoms for each patch can do something that a blur
# can't. <!-- notes --> dglab's `docs/results.md` repeats this with the library's layer and three seeds. <!-- slide -->
# Remember that we built this problem for the layer. It shows what the layer *can* do, and not how often real images
# need it.
#
# ## The paper's figures, from our models
#
# <!-- notes --> `dglab.BoMF` is your module with <!-- slide: dglab's own layer is yours with --> lesson 3's ISTA, and
# a fast kernel. Even so, the paper's network trains slowly on a laptop, so we use models that come with dglab.
#
# **Figure 4** shows the atoms, and patches composed from them. Here it is for the shipped model. Look for what the
# paper reports: dots, lines and arcs.

# %%
centre, layer = shipped.features.centre, shipped.features.bomf1
steps = layer.steps(centre(mnist.test.floats()[4:9]))
most_ink = steps.patches.view(5, -1, 243).sum(dim=2).argmax(dim=1) + torch.arange(5) * len(steps.patches) // 5
plots.atoms_and_compositions(layer.atoms, WINDOW, steps, most_ink.tolist())

# %% [markdown]
# ### Atoms without addressing
#
# The paper's **Figure 5** asks whether addressing matters. <!-- notes --> With `addressing="none"`, every
# <!-- slide: Without it, every --> patch uses all 100 atoms.
#
# **Predict.** With 100 atoms in place of 4, a patch can be rebuilt far better. Will the atoms look more like strokes,
# or less?

# %%
pair = {"Without addressing": "metacnn_classroom_no_addressing", "With ISTA addressing": "metacnn_classroom"}
plots.dictionaries({title: dglab.load_model(name).features.bomf1.atoms for title, name in pair.items()}, WINDOW)

# %% [markdown]
# Without addressing, the atoms look less like strokes. The fit then depends only on the *span* of the atoms, which is
# the set of all their weighted sums. Mixing the atoms with each other doesn't change the span, so no single atom has
# to look like a stroke. With four atoms per patch, each atom must be a useful part by itself. Here we agree with the
# paper.
#
# ### Does composition remove the style?
#
# The paper's **Figure 8** shows its central claim: composition removes the style of an unseen domain, and leaves
# something close to MNIST. (The paper uses MNIST-M and SVHN. We use `blended` and `printed`, which imitate them.)
#
# **Predict.** Think of what your own layer kept. Which of these will the layer remove: colour, a bright background,
# neighbouring digits, dark-on-light polarity? Click through the images, and then look for a setting that removes the
# style and leaves the digit.

# %% slide="live"
explorers.composition(shipped, domains)

# %% [markdown]
# The layer removes colour. If a digit differs from its background only in colour, the digit disappears too, and so can
# a thin, faint one. The backgrounds stay bright. <!-- notes --> Choose `printed`: the neighbours <!-- slide: In
# `printed` the neighbours --> stay, and dark digits stay dark, because grey strokes can draw all of those. The outputs
# don't look like MNIST.
#
# ## The paper's benchmark
#
# The paper trains on MNIST, and tests on SVHN (house numbers), MNIST-M (MNIST blended into photographs) and USPS
# (handwriting from envelopes). dglab includes the results of that comparison, with Table 1's widths, 1,500 steps and
# three seeds. There MetaCNN addresses by OMP, and its second window moves four channels at a time. Each network is
# trained once with no augmentation ("none"), and once with RandConv, lesson 1's random filtering of the training
# images.
#
# **Predict.** These targets differ from MNIST in colour, polarity, size and clutter. Will BoMF help?

# %%
labels = ["plain, none", "MetaCNN, none", "plain, randconv", "MetaCNN, randconv"]
rows = tidy(current_records("metacnn_table2")).query("role == 'target' and label in @labels")
table = rows.pivot_table("accuracy", ["label", "seed"], "domain", sort=False).droplevel("seed").loc[labels]
plots.seed_spread(table.assign(mean=table.mean(axis=1)), "Trained on MNIST, scored on the real benchmarks")

# %% [markdown]
# On these three targets, the paper's plain network has a mean of 52.5%, and its MetaCNN 81.5%. Our plain network is
# close to the published one, but the gain does not appear. With the same augmentation, MetaCNN is close to the plain
# network, or a few points behind it. Only the augmentation raises the score. That agrees with the curves of your own
# layer, since these targets hardly differ from MNIST in noise.
#
# This doesn't show that the paper is wrong. We found no code for it, and could not obtain its supplement. We had to
# choose details that it leaves open, and these runs are far shorter than its 37,500 steps. It does show that the method
# *as we read it* doesn't produce the published gain at this scale. Lesson 7 shows a run of the paper's full length.
#
# ## What you learned
#
# - Learning atoms has two steps, taken in turn. Find the codes with the atoms fixed, and then improve the atoms with
#   the codes fixed.
# - An atom learns only when it is chosen, so some atoms never learn. A usage bias gives them a chance to be chosen.
# - Atoms look like parts of digits only if each patch must use few of them.
# - BoMF helps when the shift lies outside its atoms and the signal lies inside them. Noise is such a shift.
# - On ordinary digits a blur helps about as much. Atoms beat a blur when the signal has fine detail that a few atoms
#   can draw.
#
# **Where this fails.** BoMF can't undo a change of polarity or contrast, nor remove clutter that is made of strokes.
# And it drops colour even where colour is what sets the digit apart from its background.
#
# **Open questions**
#
# 1. <!-- notes --> Train the library's layer with `run = dglab.train("metacnn_classroom", domains, source="mnist",
#    usage_bias=0.0)`, and open `explorers.atlas(run)`. <!-- slide: Train the layer with no usage bias. --> Are there
#    dead atoms at four atoms per patch too?
# 2. Suppose that each patch had its mean removed and its sign fixed before addressing. Which shifts would then vanish?
# 3. Under RandConv the atoms must also learn colours. What if they learned from clean images only?
#
# **Reading**
#
# - [Wan et al., *Meta Convolutional Neural Networks for Single Domain
# Generalization*](https://openaccess.thecvf.com/content/CVPR2022/html/Wan_Meta_Convolutional_Neural_Networks_for_Single_Domain_Generalization_CVPR_2022_paper.html).
# You can now read all of its Section 3.
# - [Chen and He, *Exploring Simple Siamese Representation Learning*](https://arxiv.org/abs/2011.10566) is about
#   another network that makes its own targets, and the stopped gradient that keeps it from collapsing.

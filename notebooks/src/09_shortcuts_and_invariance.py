# %% [markdown]
# # 9. Shortcuts and invariance
#
# **How can a model that does well on two sources score far *below* chance on a third? And could training have known?**
#
# By the end of this lesson you can
#
# - explain why ERM prefers a shortcut, and predict when it will;
# - say what several sources can reveal about a cue, and what they can't;
# - write GroupDRO and IRM as methods, and race them against four others;
# - show how the winner depends on the rule that chooses a checkpoint.
#
# **You need** probability up to Bayes' rule, and `torch.autograd.grad`. From lesson 1: we train on *source* domains
# and test on an unseen *target*; a *risk* is a mean loss, and *ERM* minimises the risk on all the sources together.
# Lesson 6 helps with one exercise, and lesson 7 with the ending. Allow 90 minutes.

# %%
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

import dglab
from dglab import explorers, plots
from dglab.course import diagrams, scaled, yours_or_ours
from dglab.experiments import pick_device, predict_logits

device = pick_device()
print("Networks train on:", device)
torch.manual_seed(0)
domains = dglab.load_domains("coloured_mnist", size=14)
rows = {
    f"{name}, {label}": domain.images[domain.labels == number][:14, [0, 1, 1]]  # green is drawn as cyan
    for name, domain in domains.items()
    for number, label in enumerate(domain.classes)
}
plots.image_rows(rows, "Two sources and a target, by label")

# %% [markdown]
# ## Two cues
#
# This is **Coloured MNIST** ([Arjovsky et al., 2019](https://arxiv.org/abs/1907.02893)). There are two classes, the
# digits 0 to 4 and the digits 5 to 9. `flip_10` and `flip_20` are the sources, and `flip_90` is the target. Look along
# the rows. Some digits seem to be in the wrong one, and the colours are not random. (Each digit is red or green. The
# picture draws green as cyan, which is easier to tell from red.) The images were made like this:

# %%
diagrams.colour_shortcut({"flip_10": 0.1, "flip_20": 0.2, "flip_90": 0.9}, label_noise=0.25)

# %% [markdown]
# The label follows the **shape**, but is wrong a quarter of the time. So a perfect reader of digits scores 75%, in
# every domain. The **colour** is painted on afterwards, to match the label, apart from a share of *flips*. It is right
# 90% and 80% of the time in the sources, and 10% in the target.
#
# A cue that predicts the label in training, for a reason that won't last, is called a **shortcut**, or a *spurious
# correlation*. Real ones are less tidy and just as strong: the grass behind a cow, or the mark of the scanner on a
# ward where most patients are ill. [Geirhos et al. (2020)](https://arxiv.org/abs/2004.07780) collect many.
#
# This is a new kind of trouble. In lessons 1 to 8 the targets looked different, and the evidence kept its meaning.
# Here the target has no image that would look odd in a source: the same digits, and half of them red. Only the pairing
# of colour and digit has changed, and with it what red means.
#
# ## Why ERM takes the shortcut
#
# If the two cues agree, there is nothing to decide. So consider an image where they disagree, and exactly one of them
# is right. Write $\nu$ for the label noise, and $f$ for the chance of a flip. The two errors are independent, so
#
# $$P(\text{the colour is right, the shape wrong}) = (1 - f)\, \nu ,$$
#
# $$P(\text{the shape is right, the colour wrong}) = (1 - \nu)\, f .$$
#
# ### Exercise 1: whom to believe?
#
# Given that the cues disagree, return the chance that the colour is the one that is right.
#
# <details><summary>Hint</summary>
#
# The cues can disagree in the two ways above. Out of the sum of those two chances, what share belongs to the first?
#
# </details>


# %%
def chance_colour_wins(label_noise, flip):
    """Two numbers from 0 to 1. Returns a number."""
    # BEGIN SOLUTION
    colour_right = (1 - flip) * label_noise
    shape_right = (1 - label_noise) * flip
    return colour_right / (colour_right + shape_right)
    # END SOLUTION


if dglab.check(chance_colour_wins):
    print(f"In the two sources together, the colour wins {chance_colour_wins(0.25, 0.15):.0%} of the disputes.")

# %% [markdown]
# That is above a half whenever $f < \nu$. Then the best possible classifier for the sources *always* sides with the
# colour. It is no failure of the optimizer, and more data or a larger network would only find that classifier more
# surely.
#
# **Predict.** So what will ERM score on each of the three domains? Guessing gives 50%.


# %%
@dglab.register_network("tiny")
def tiny(n_classes):
    features = [nn.Conv2d(3, 16, 6, stride=4), nn.ReLU(), nn.Flatten()]
    return nn.Sequential(*features, nn.Linear(144, 48), nn.ReLU(), nn.Linear(48, n_classes))


SETTINGS = {
    "recipe": "erm_coloured",
    "network": "tiny",
    "steps": scaled(250),
    "batch_size": 2000,  # IRM will need large batches, so every method gets them
    "learning_rate": 0.003,
    "l2_penalty": 0.0,
    "n_validations": 1,  # keep the last checkpoint
    "device": device,
}
erm = dglab.train(**SETTINGS, data=domains, target="flip_90")
plots.accuracy_bars({"ERM": dglab.evaluate(erm, domains)}, "Trained on flip_10 and flip_20")

# %% [markdown]
# About 90, 80 and 10. These are the colour's own accuracies, give or take the luck of a small test set. Guessing scores
# 50%. A score of 10% means that the model has learned a rule, and that the rule is reversed in the target.
#
# ### Exercise 2: who pays?
#
# A mean can hide a group that the model always gets wrong. `groups` gives each image a number. Return the accuracy
# within each group; none is empty.
#
# <details><summary>Hint</summary>
#
# For one group, a mask picks out its flags. The mean of zeros and ones is a share.
#
# </details>


# %%
def group_accuracies(right, groups, n_groups):
    """right: (image,) booleans; groups: (image,). Returns (n_groups,)."""
    # BEGIN SOLUTION
    accuracies = []
    for group in range(n_groups):
        accuracies.append(right[groups == group].float().mean())
    return torch.stack(accuracies)
    # END SOLUTION


dglab.check(group_accuracies)

# %%
source = domains["flip_20"].test
is_red = source.images[:, 0].flatten(1).any(dim=1).bool()
is_flipped = is_red != (source.labels == 1)
is_right = predict_logits(erm.model(device), source.images).argmax(dim=1) == source.labels
usual, flipped = yours_or_ours(group_accuracies).group_accuracies(is_right, is_flipped.long(), 2)
print(f"In a source: {usual:.0%} right where the colour matches the label, and {flipped:.0%} where it doesn't.")

# %% [markdown]
# The failure was in the sources all along, in a minority of their images. The target merely makes that minority the
# majority. But we could form these groups only because we knew what the shortcut was.
#
# ## What the sources can tell
#
# Suppose that we didn't know. From one source, nothing marks the colour as suspect: it is simply the better cue. From
# *two*, something does. The colour is right 90% of the time in one and 80% in the other, while the shape is right 75%
# of the time in both. A cue whose reliability has already varied may vary more. That suggests a principle,
# **invariance**: rely only on what means the same in every source.
#
# It is a bet, and not a deduction. A target with 5% flips would fit everything that we have seen just as well, and
# there the colour would win by 20 points. No method can be best on both targets. What the shape offers is the best
# *worst case*. And the principle is blind to a shortcut that is equally strong in all the sources, however much data
# they have.
#
# Two well-known methods try to use the sources' differences. Both begin by keeping the sources' risks apart.
#
# ### Exercise 3 (build): a risk for each source
#
# Return each source's mean cross-entropy, in one tensor that gradients can pass through.
#
# <details><summary>Hint</summary>
#
# Collect the sources' losses in a list. `torch.tensor` and `torch.stack` both make one tensor from a list, but only one
# of them keeps the gradients.
#
# </details>


# %%
def source_risks(model, batches):
    """batches: a pair of images and labels for each source. Returns (source,)."""
    # BEGIN SOLUTION
    risks = []
    for images, labels in batches:
        risks.append(F.cross_entropy(model(images), labels))
    return torch.stack(risks)
    # END SOLUTION


dglab.check(source_risks)

# %% [markdown]
# ## GroupDRO: mind the worst source
#
# ERM minimises the mean of the risks $R_s$. **Group distributionally robust optimisation** ([Sagawa et al.,
# 2020](https://arxiv.org/abs/1911.08731)) minimises the largest. The largest is also the worst of all weighted means,
# so the model is then prepared for *any mixture* of the sources:
#
# $$\max_s R_s = \max_q \sum_s q_s R_s, \qquad q_s \ge 0, \quad \sum_s q_s = 1 .$$
#
# On a batch, which source looks worst is partly luck. So the method keeps weights $q$, and moves them a little at each
# step, toward the sources that are doing badly:
#
# $$q_s \leftarrow q_s \exp(\eta\, R_s), \quad \text{then divide } q \text{ by its sum}, \qquad
# \text{loss} = \sum_s q_s R_s .$$
#
# ### Exercise 4 (build): GroupDRO
#
# In dglab a *method* is a class. Its annotated attributes are its settings; here $\eta$ is `self.dro_step`. `setup`
# runs once, and should make even weights. `loss` runs at every step: update the weights, and then return the weighted
# risk. The model learns with $q$ held fixed. After `setup`, dglab moves the tensors on `self` to the model's device.
#
# <details><summary>Hint</summary>
#
# What must last from one step to the next belongs on `self`. The risks are used twice: to update $q$, and in the
# loss. Detach them for the update.
#
# </details>


# %%
class MyGroupDro(dglab.Method):
    dro_step: float = 0.1

    def setup(self, model, n_sources):
        # BEGIN SOLUTION
        self.weights = torch.ones(n_sources) / n_sources
        # END SOLUTION

    def loss(self, model, batches, progress):
        # BEGIN SOLUTION
        risks = source_risks(model, batches)
        raised = self.weights * (self.dro_step * risks.detach()).exp()
        self.weights = raised / raised.sum()
        return (self.weights * risks).sum()
        # END SOLUTION


dglab.check(MyGroupDro)

# %% [markdown]
# **Predict.** Which source will get all the weight? Is the target a mixture of the sources?
#
# ## IRM: one classifier must suit them all
#
# **Invariant risk minimisation** asks for features on which the *same* classifier is the best one in every source. The
# colour fails that test. To see why, work out the best logit. By Bayes' rule, cues with independent errors add their
# log-odds, so with each cue as $\pm 1$ it is
#
# $$\log \frac{1 - \nu}{\nu} \cdot \text{shape} \;+\; \log \frac{1 - f}{f} \cdot \text{colour} .$$
#
# The shape's weight is 1.1 in both sources. The colour's is 2.2 in one, and 1.4 in the other. Any compromise is too
# timid for the first source, and too bold for the second.
#
# That can be measured without knowing the cues. Multiply the model's logits by a number $w$, and ask each source
# whether it would like $w$ to be other than 1. If the model is already best for that source, its risk has no slope
# there. The **penalty** is the square of that slope:
#
# $$\text{penalty}_s = \Big( \frac{d}{dw} R_s(w \cdot \text{logits}) \Big|_{w = 1} \Big)^2 .$$
#
# A model that uses the shape alone, with the weight 1.1, has no penalty in either source. Nor has one whose logits are
# all zero, which is why the risk must stay in the loss.
#
# ### Exercise 5 (build): the penalty
#
# Return it for one source's logits and labels. It will be part of a loss, so it must have a gradient of its own.
#
# <details><summary>Hint</summary>
#
# Make $w$ a tensor on the logits' device, with `requires_grad=True`. Let `torch.autograd.grad` find the slope. Training
# must differentiate that slope again, so look up the argument `create_graph`.
#
# </details>


# %%
def irm_penalty(logits, labels):
    """logits: (image, class); labels: (image,). Returns a scalar."""
    # BEGIN SOLUTION
    w = torch.ones((), device=logits.device, requires_grad=True)
    risk = F.cross_entropy(w * logits, labels)
    (slope,) = torch.autograd.grad(risk, w, create_graph=True)
    return slope.square()
    # END SOLUTION


dglab.check(irm_penalty)

# %% [markdown]
# ### Exercise 6 (build): IRM
#
# With $\rho$ for the penalty's strength, return
#
# $$\text{loss} = \frac{\operatorname{mean}_s R_s + \rho \cdot \operatorname{mean}_s \text{penalty}_s}{\rho} .$$
#
# $\rho$ is 1 at first, so that the network can learn to read at all. It becomes `self.irm_weight` once `progress`,
# which runs from 0 to 1, has reached `self.irm_start`. The division keeps the gradients from jumping at that moment.
#
# <details><summary>Hint</summary>
#
# Each source needs its own risk and its own penalty, and both come from the same logits. Work out $\rho$ first.
#
# </details>


# %%
class MyIrm(dglab.Method):
    irm_weight: float = 10_000.0
    irm_start: float = 0.3

    def loss(self, model, batches, progress):
        # BEGIN SOLUTION
        rho = self.irm_weight if progress >= self.irm_start else 1.0
        risks, penalties = [], []
        for images, labels in batches:
            logits = model(images)
            risks.append(F.cross_entropy(logits, labels))
            penalties.append(irm_penalty(logits, labels))
        return (torch.stack(risks).mean() + rho * torch.stack(penalties).mean()) / rho
        # END SOLUTION


dglab.check(MyIrm)

# %% [markdown]
# ## What each objective wants
#
# Before any network gets in the way, let us see what the three objectives *ask for*. In the explorer the model is just
# two weights, one on each cue, and the data is infinite. So we can try every pair, and mark the best for each
# objective. Above the diagonal, the colour outvotes the shape.
#
# **Predict** each of these, and then try it.
#
# 1. Give both sources 10% of flips. What is left of IRM?
# 2. Put source 2 at 35%, where its colour is worse than the shape. Who else is now cured?
# 3. Go back to 10% and 20%, and lower the label noise to 5%. Why does the problem vanish?
# 4. Set the target's flips to 5%. Which method is worst now?
# 5. Lower the strength of IRM's penalty. How large must it be?

# %%
explorers.shortcut_strength()

# %% [markdown]
# <details><summary>Answers</summary>
#
# 1. Nothing. The shortcut is now invariant too, and IRM has no objection to it.
# 2. GroupDRO, since the worst source now prefers the shape. It helps if some source *contradicts* the shortcut, and
#    not if all merely differ in how far they support it.
# 3. The shape is now the better cue, and ERM takes it. ERM takes a shortcut only if that lowers the training loss.
# 4. IRM is worst, because it ignores the colour, and the colour is now right in the target.
# 5. Near a hundred. The two sources differ so little that the penalty is tiny beside the risk.
#
# </details>
#
# ## The race
#
# Now with a real network. Your two methods run against ERM, and three more from the library:
#
# | Method | Its idea |
# | --- | --- |
# | CORAL ([Sun and Saenko, 2016](https://arxiv.org/abs/1607.01719)) | Align the sources' features. |
# | MixStyle ([Zhou et al., 2021](https://arxiv.org/abs/2104.02008)) | Swap feature statistics between images. |
# | Weight averaging ([Izmailov et al., 2018](https://arxiv.org/abs/1803.05407)) | Average the late weights. |
#
# All get the same network, batches and steps, and two seeds. We also record the target's accuracy at ten checkpoints,
# which no honest method could see.
#
# **Predict.** Which of the six will beat guessing on the target? For CORAL, recall that the sources' images look
# alike.

# %%
built = yours_or_ours(MyGroupDro, MyIrm)

contenders = {
    "ERM": {},
    "GroupDRO": {"method": built.MyGroupDro, "dro_step": 0.1},
    "IRM": {"method": built.MyIrm, "irm_weight": 10_000, "irm_start": 0.3},
    "CORAL": {"method": "coral"},
    "MixStyle": {"method": "mixstyle"},
    "weight averaging": {"weight_averaging": 0.5},
}
WATCHED = {"data": domains, "target": "flip_90", "monitor": {"flip_90": domains["flip_90"]}, "progress": False}
records = []
for label, changes in contenders.items():
    for seed in (0, 1):
        run = dglab.train(**SETTINGS | changes | {"n_validations": 10}, **WATCHED, seed=seed)
        history = {key: [row[key] for row in run.history] for key in ("step", "validation_accuracy", "oracle/flip_90")}
        records.append({"label": label, "seed": seed, "history": history, "target": None})

lines = {}
for record in records:
    if record["label"] == "IRM" or record["seed"] == 0:
        lines[f"{record['label']}, seed {record['seed']}"] = [100 * x for x in record["history"]["oracle/flip_90"]]
lines = dict(sorted(lines.items(), key=lambda line: -line[1][-1]))  # the best first
plots.curves(lines, history["step"], xlabel="step", ylabel="accuracy (%)", title="On the target", ylim=(0, 80))

# %% [markdown]
# Five methods stay far below guessing. CORAL has little to align, since the two sources' images barely differ.
# MixStyle and averaging make a model steadier, but they don't change which cue it uses. GroupDRO attends to `flip_20`,
# where the colour is still the better cue. None of them is broken: each was made for another kind of shift.
#
# IRM follows them until its penalty is switched on, and then it climbs. The plot shows both of its seeds, because they
# end far apart: in our run, one passes guessing, and the other stays under it. Both beat the other five methods. But
# that win depends on how we choose a checkpoint.
#
# ## Who wins depends on who chooses
#
# A run has many checkpoints, and we may keep only one. Here are three rules for choosing. *Source validation* is what
# we have used all course. *The last* needs no choice. *The oracle* looks at the target's labels, which is cheating.
#
# **Predict.** Under which rules will IRM come first?

# %%
by_rule = []
for record in records:
    validation = torch.tensor(record["history"]["validation_accuracy"])
    on_target = torch.tensor(record["history"]["oracle/flip_90"])
    rules = {"source validation": on_target[validation.argmax()], "the last": on_target[-1], "oracle": on_target.max()}
    by_rule.append(pd.Series({rule: float(score) for rule, score in rules.items()}, name=record["label"]))
plots.seed_spread(pd.DataFrame(by_rule), "Accuracy on the target, under three rules for the checkpoint", xlim=(0, 75))

# %% [markdown]
# Under the last two rules IRM leads, though its seeds differ widely.
#
# Under source validation, IRM is no better than ERM. The explorer shows why. Giving up the shortcut *lowers* the
# sources' accuracy, from over 80% to at most 75%. So that rule keeps a checkpoint from before the penalty took hold.

# %%
explorers.selection(records).set(run="IRM, seed 0")

# %% [markdown]
# Is "the last" honest, then? Only if the settings were chosen without the target, and ours were not. We took a large
# weight and a late start from the IRM paper, whose authors tuned them on the target, and we checked there that they
# work with our small network. A search on source validation would have thrown the penalty out. A method for domain
# generalization is not complete until it says how its settings are chosen.
#
# This is the finding of **DomainBed** ([Gulrajani and Lopez-Paz, 2021](https://arxiv.org/abs/2007.01434)), which gave
# many methods the same search on seven data sets. With selection on the sources, none was clearly ahead of a
# well-tuned ERM. **WILDS** ([Koh et al., 2021](https://arxiv.org/abs/2012.07421)) collected shifts that really
# occurred, between hospitals, camera traps and countries. It too reports that methods such as CORAL, IRM and GroupDRO
# generally did not beat ERM there. (Both statements are quoted; we have not rerun them.)
#
# Last, look at your IRM's final model beside ERM's. The second picture of each shows the pixels that move its answer.
# Choose "only A right", and check the colour against the label.

# %%
irm = dglab.train(
    **SETTINGS | contenders["IRM"] | {"method": built.MyIrm, "name": "irm"}, data=domains, target="flip_90"
)
explorers.side_by_side(erm, irm, domains)

# %% [markdown]
# ## What you learned
#
# - ERM takes a shortcut when that is the better cue in training. If the shortcut reverses, the score falls below
#   chance.
# - Several sources can expose a cue whose reliability varies. They can't expose one that is the same in all of them.
# - GroupDRO prepares for mixtures of the sources. IRM also aims at other domains, and so scores lower on the sources.
# - So source validation rejects the model that we want. When you rank methods, say how you chose their checkpoints.
#
# **Where this fails.** Coloured MNIST was built for IRM. Its penalty is the square of a noisy slope, so it needs very
# large batches, and a network that has memorised its training images has no slope at all. With few sources and many
# shortcuts, it can miss the invariant cue even in theory ([Rosenfeld et al., 2021](https://arxiv.org/abs/2010.05761)).
#
# **Open questions**
#
# 1. Run your IRM with a batch size of 50. The mean of a squared slope is the square of its mean, plus its variance.
#    What does the penalty mostly measure now?
# 2. GroupDRO was designed for groups such as "label and colour agree" and "they don't". Split the sources that way,
#    and run yours. Where did the knowledge come from?
# 3. You may label 50 images from the target. Would you train on them, or choose with them?
# 4. What would a third source have to look like, for leaving one source out to select the right model?
#
# **Reading**
#
# - [Arjovsky et al., *Invariant Risk Minimization*](https://arxiv.org/abs/1907.02893) links invariance to causes.
# - [Gulrajani and Lopez-Paz, *In Search of Lost Domain Generalization*](https://arxiv.org/abs/2007.01434). Read its
#   section on model selection before you run any comparison of your own.

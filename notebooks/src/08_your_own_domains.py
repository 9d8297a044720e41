# %% [markdown]
# # 8. Your own domains
#
# **Will a model trained on your images work at a site that it has never seen? And if not, why not?**
#
# By the end of this lesson you can
#
# - audit a folder of images, and say what each fault would do to a score;
# - build an estimate of a new site's accuracy that needs no labels, and check it against them;
# - score a model with intervals, and trace a failure to its classes, its images and its features;
# - compare methods against a matched control over several seeds, and hand the result on as one page.
#
# **You need** tensor indexing, and from lesson 1 the words *source* (a domain that training sees) and *target* (one
# that it doesn't). We recall BoMF (lessons 2 to 4) and DSFG (lessons 5 and 6) where we use them. Allow 90 minutes.
#
# Go through the lesson once as it stands, on a practice folder of drawings that it writes for you. Then
# set `MY_IMAGES`, and run it again from the top. `MY_IMAGES` may be a folder laid out as `<domain>/<class>/<image>`,
# a zip of one, or a CSV file with the columns path, domain and label. A domain is whatever will be new when the model
# is used: a hospital, a camera, a season, a writer. You need two domains, and three to try DSFG. Your files are only
# read. With 10,000 photographs, allow about ten minutes of computing on two cores.

# %%
MY_IMAGES = None  # for example "~/pictures/sites"
TARGET = None  # the domain to leave out; by default, the last in the alphabet

# %%
import warnings
from pathlib import Path

import torch
from torchvision.transforms.functional import resize, to_pil_image

import dglab
from dglab import explorers, plots
from dglab.course import diagrams, scaled, yours_or_ours
from dglab.data import Shift
from dglab.experiments import accuracy, pick_device, predict_logits
from dglab.models import features_of

device = pick_device()
print("Networks train on:", device)
warnings.filterwarnings("ignore", "Some files were left out|.* has no images of")  # the audit will say so in full
folder, planted = Path(MY_IMAGES or "practice_images"), []


def write(image, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    to_pil_image(image).save(file)
    return file


if MY_IMAGES:  # photographs: fine-tune a pretrained ResNet-18, which is downloaded once (47 MB)
    RECIPES = {"plain": "erm_resnet18", "control": "baseline_resnet18", "DSFG": "dsfg_resnet18"}
    STEPS, SEEDS, SIZE = 40, (0, 1), 96  # shorter and smaller than the recipes' own, to suit a laptop
else:  # write the bundled drawings as files, with the faults that real folders have
    RECIPES = {"plain": "erm_classroom", "control": "baseline", "DSFG": "dsfg"}
    STEPS, SEEDS, SIZE = 80, (0, 1, 2), 32
    TARGET = TARGET or "shaded"
    for name, domain in dglab.load_domains("drawings").items():
        for split, part in {"train": domain.train, "val": domain.validation, "test": domain.test}.items():
            for image, label, subject in zip(part.images, part.labels, part.groups, strict=True):
                place = f"{split}/{domain.classes[label]}"
                if (name, domain.classes[label]) != ("outline", "fruit"):
                    write(image, folder / f"{name}/{place}/{subject}.png")
                if (name, split) == ("shaded", "train") and len(planted) < 12:
                    planted.append(write(image, folder / f"flat/{place}/copy of {subject}.png"))
                elif (name, split) == ("shaded", "train") and len(planted) < 15:
                    planted.append(write(resize(image, [300, 300]), folder / f"flat/{place}/large {subject}.jpg"))
    planted.append(folder / "painted/train/bird/scan.png")
    planted[-1].write_bytes(planted[0].read_bytes()[:200])

domains = dglab.load_domains(folder, size=SIZE)
explorers.domain_gallery(domains)

# %% [markdown]
# Look before you train. Step through a few classes, and put into words what changes from row to row: colour, outline,
# shading, background? What stays the same is all that a model can safely use.
#
# The practice folder holds emoji in five styles, 210 subjects in each. (The artwork is from
# [Twemoji](https://github.com/jdecked/twemoji), [OpenMoji](https://openmoji.org/),
# [Noto](https://github.com/googlefonts/noto-emoji), [Fluent](https://github.com/microsoft/fluentui-emoji) and
# [EmojiOne](https://www.emojione.com); `data/drawings/README.md` has the licences.) That is very few images for a
# network that starts from nothing, so expect the modest scores that a first try on real data gets. Lesson 10 returns to
# them with a pretrained network. Here is our path:

# %%
diagrams.folder_to_report()

# %% [markdown]
# ## Audit first
#
# Four faults are common, and none of them stops training.
#
# | Fault | What it does to a score |
# | --- | --- |
# | A **leak**: one image in a source and in the target | Raises it. The model can answer from memory. |
# | A **shared group**: one patient, slide or camera on both sides | Raises it too, though no image is repeated. |
# | A **missing class** | In a source, ties the class to the other domains' looks. In a target, changes the test. |
# | An **unreadable file** | Little, unless such files come from one class or one camera. |
#
# **Predict.** Could you have seen any of these in the gallery? Write down how many of each you expect.

# %%
explorers.audit_view(domains)

# %% [markdown]
# Step through the findings, and then switch the table to shares. If the domains hold the classes in different
# proportions, a model can gain or lose accuracy on the target by its habits of guessing alone.
#
# The audit finds resized and recompressed copies too, by a *perceptual hash*: 64 bits that follow an image's broad
# pattern of light and dark. But no pixel says which patient an image shows. For that, list your images in a CSV file
# with a `group` column. dglab then keeps each group within one split, and names those that two domains share.
#
# What is a leak worth? Say that a share $s$ of the target was seen in training and is answered correctly, and that the
# model's true accuracy is $a$. We would measure
#
# $$s + (1 - s)\,a = a + s\,(1 - a).$$
#
# With $s = 0.05$ and $a = 0.4$ that is three points for nothing, which is as much as many new methods claim.
#
# ### Exercise 1: find the leak
#
# A copy can have any name, so compare pixels. `seen` holds a source's images, and `scored` the target's. Flag each
# image of `scored` that is equal to some image of `seen`.
#
# <details><summary>Hint</summary>
#
# Comparing all pairs is too slow for a real folder. A Python set finds a member at once, but it takes two tensors for
# equal only if they are one object. A NumPy array has a method that gives its bytes.
#
# </details>


# %%
def leaked_images(seen, scored):
    """Both are uint8 (image, 3, height, width). Returns a bool tensor with a flag for each image of `scored`."""
    # BEGIN SOLUTION
    known = {image.numpy().tobytes() for image in seen}
    return torch.tensor([image.numpy().tobytes() in known for image in scored])
    # END SOLUTION


target = TARGET or list(domains)[-1]
sources = [name for name in domains if name != target]
if dglab.check(leaked_images):
    for name in sources:
        flags = leaked_images(domains[name].images, domains[target].images)
        print(f"{sum(map(bool, flags))} images of {target} are in {name}")

# %% [markdown]
# Mend what you can before you go on. The next cell deletes the copies and the broken file that we planted in the
# practice folder. In your own folder that is for you to do, since only you know where a copy belongs. A missing class
# can't be mended without new images, so we keep it in mind. The few look-alikes that remain are real: two of the
# outlines are the same drawing. They lie within one split, so they can't flatter a test.

# %%
for file in planted:
    file.unlink(missing_ok=True)
domains = dglab.load_domains(folder, size=SIZE)
dglab.audit(domains)

# %% [markdown]
# ## One honest run
#
# Each domain is split into training, validation and test images, 70 : 10 : 20, unless the folders say otherwise, as
# the practice folder's do: `<domain>/<split>/<class>/<image>`. The model learns from the sources' training images, and
# their validation images choose the step whose weights are kept. The target has no say in either, so all of it can
# serve as the test.
#
# Later we will test DSFG, a method that learns from several sources. We start with the **control** that it has to
# beat: ordinary training, with DSFG's network, images and number of updates. (With only two domains there is one
# source. Then we test RandConv, lesson 1's augmentation, and the control is the same training without it.)
#
# **Predict.** Write down two accuracies: on the sources' test images, and on the target. We look only at the first
# for now.

# %%
if len(sources) < 2 and "DSFG" in RECIPES:  # DSFG needs two sources, so we will test an augmentation in its place
    RECIPES = {"control": RECIPES["plain"], "RandConv": RECIPES["plain"]}
BATCH = max(48 // len(sources), len(sources) + 1)  # images from each source
COMMON = {"batch_size": BATCH, "image_size": SIZE, "warmup": 0.1}  # without a warm-up, many channels die at once

run = dglab.train(
    RECIPES["control"],
    folder,
    target=target,
    steps=scaled(2 * STEPS),
    **COMMON,
    device=device,
    watch=explorers.LiveCurve(),
)
model = run.model(device)
on_sources = dglab.evaluate(run, {name: domains[name] for name in sources})
plots.accuracy_bars({"control": on_sources}, f"The sources' test images, trained without {target}")

# %% [markdown]
# If these bars are low, the model has not yet learned the task, and no cleverer method will mend that. If the training
# loss is still high, it needs more steps. If that is near zero, as in the practice folder, it has memorised its images,
# and needs more of them, or a pretrained network.
#
# ## A new site, with no labels
#
# In real use, a new site sends images and no answers. So we copy some of the target into a folder, under names that
# give nothing away. `dglab.predict` labels each file. Its **confidence** is the probability that the model gives its
# own answer.

# %%
hidden, new_site = domains[target].sample(500), Path("unlabelled", run.folder.name)
for number, image in enumerate(hidden.images):
    write(image, new_site / f"{number:03}.png")

predictions = dglab.predict(run, new_site, progress=False)
print(predictions.drop(columns="problem").head().round(2))

# %% [markdown]
# How many of those are right? The mean confidence is a poor guess, since a network can be too sure, or not sure enough,
# across the board. But its *ranking* is useful: it errs more often on the images that it is less sure of.
#
# ### Exercise 2 (build): sure, and right?
#
# From logits and labels, return two tensors: the model's confidence in each image, and booleans for whether its answer
# is right.
#
# <details><summary>Hint</summary>
#
# Only one of the two results may depend on the labels. Which function turns logits into probabilities?
#
# </details>


# %%
def confidence_and_right(logits, labels):
    """logits: (image, class); labels: (image,). Returns two tensors of shape (image,)."""
    # BEGIN SOLUTION
    confidence, answers = logits.softmax(dim=1).max(dim=1)
    return confidence, answers == labels
    # END SOLUTION


dglab.check(confidence_and_right)

# %% [markdown]
# **Average thresholded confidence** ([Garg et al., 2022](https://arxiv.org/abs/2201.04234)) needs only that ranking. On
# the sources' validation images we know the number of errors, $k$. Set a threshold so that exactly $k$ of their
# confidences lie under it. Then the share of images that reach the threshold *is* the accuracy there. The bet is that
# the same holds at the new site.
#
# ### Exercise 3 (build): an accuracy without labels
#
# Take as the threshold the lowest source confidence that has $k$ others under it. Return the share of the new
# confidences that are at least that high.
#
# <details><summary>Hint</summary>
#
# Count the errors first. If the confidences are in rising order, which place has exactly $k$ places before it?
#
# </details>


# %%
def estimated_accuracy(confidence, right, new_confidence):
    """confidence and the booleans `right`: (source image,); new_confidence: (new image,). Returns a scalar."""
    # BEGIN SOLUTION
    n_errors = (~right).sum()
    threshold = confidence.sort().values[n_errors]
    return (new_confidence >= threshold).float().mean()
    # END SOLUTION


dglab.check(estimated_accuracy)

# %%
estimator = yours_or_ours(confidence_and_right, estimated_accuracy)
checked = [domains[name].validation for name in sources]
source_logits = predict_logits(model, torch.cat([part.images for part in checked]))
source_labels = torch.cat([part.labels_for(model) for part in checked])

confidence, right = estimator.confidence_and_right(source_logits, source_labels)
new_confidence = torch.tensor(predictions["confidence"].tolist())
print(
    f"Mean confidence on the sources: {confidence[right].mean():.0%} if right, {confidence[~right].mean():.0%} if not."
)
if right.any():  # otherwise no confidence has k others under it
    print(f"Your estimate for {target}: {estimator.estimated_accuracy(confidence, right, new_confidence):.0%}")

# %% [markdown]
# `dglab.predict` makes such an estimate too, and prints it with its track record: how far off it was for the digit
# models that ship with dglab, on domains that they never saw. It also names the images to label first.

# %%
predictions = dglab.predict(run, new_site)

# %% [markdown]
# ## Reveal the labels
#
# **Predict.** Will the true accuracy lie above or below the estimate? Think of an error that a model makes with full
# confidence, such as taking every red, round thing for a fruit.

# %%
scores = dglab.evaluate(run, domains)
if (estimate := predictions.attrs["estimate"]) is not None:
    print(f"Estimated without labels: {estimate:.0%}. Measured: {scores[target]['accuracy']:.0%}.")
plots.accuracy_bars({"control": scores}, f"Accuracy, trained without {target}")

# %% [markdown]
# The gap between the sources and the target is the price of the shift. If the target's bar is the highest, it may
# simply be an easier domain. But be suspicious first. In the practice folder it has another cause, which the audit
# could not see: every style draws the *same subjects*. The sources are tested on new subjects, while most of the
# target shows ones that training saw in another style. That is one patient at two hospitals. The target's own test
# split holds only new subjects, so we can measure it:

# %%
if not MY_IMAGES:
    for name, part in (("known", domains[target].train), ("new", domains[target].test)):
        print(f"{target}, {len(part)} images of {name} subjects: {accuracy(model, part):.0%}")

# %% [markdown]
# The line on each bar is a **95% interval**: the true accuracies that could well have given this score on this many
# images. If the true accuracy is $a$, a score $\hat a$ on $n$ images has the standard deviation
# $\sqrt{a (1 - a) / n}$. So we keep every $a$ for which
#
# $$(\hat a - a)^2 \le z^2\, a (1 - a) / n, \qquad z = 1.96 .$$
#
# That is a quadratic in $a$. Its two roots are the ends of **Wilson's interval**:
#
# $$\frac{\hat a + z^2 / (2n) \;\pm\; z \sqrt{\hat a (1 - \hat a) / n + z^2 / (4n^2)}}{1 + z^2 / n} .$$
#
# Unlike "the score, plus or minus two deviations", it stays within 0 and 1, and ten right answers out of ten don't
# shrink it to a point. With 100 images it reaches up to 10 points to each side, and it takes four times the images to
# halve that.
#
# ### Exercise 4 (build): an interval for a score
#
# Return the two ends of Wilson's interval, with $z = 1.96$.
#
# <details><summary>Hint</summary>
#
# Name the pieces: the share, $n$, the centre, and the reach. Ten out of ten should give 0.72 to 1.
#
# </details>


# %%
def wilson_interval(right):
    """right: (image,) booleans. Returns the lower and the upper end."""
    # BEGIN SOLUTION
    share, n, z = right.float().mean(), len(right), 1.96
    centre = share + z**2 / (2 * n)
    reach = z * (share * (1 - share) / n + z**2 / (4 * n**2)).sqrt()
    divisor = 1 + z**2 / n
    return (centre - reach) / divisor, (centre + reach) / divisor
    # END SOLUTION


dglab.check(wilson_interval)

# %% [markdown]
# ### Exercise 5 (build): check the estimate
#
# One hit or miss says little about an estimator. We want its record over many sites. `source` is a pair of logits and
# labels, and `sites` is a list of such pairs. Return two tensors: each site's estimate, made without its labels, and
# its true accuracy.
#
# <details><summary>Hint</summary>
#
# The source's confidences and flags are the same for every site. Of a site's two results, one goes into the estimate
# and the other into the truth.
#
# </details>


# %%
def track_record(source, sites):
    """Returns two tensors of shape (site,)."""
    # BEGIN SOLUTION
    confidence, right = confidence_and_right(*source)
    estimates, truths = [], []
    for logits, labels in sites:
        new_confidence, new_right = confidence_and_right(logits, labels)
        estimates.append(estimated_accuracy(confidence, right, new_confidence))
        truths.append(new_right.float().mean())
    return torch.tensor(estimates), torch.tensor(truths)
    # END SOLUTION


dglab.check(track_record)

# %% [markdown]
# We have only one real target, so we make more sites by distorting it, with lesson 1's shifts.
#
# **Predict.** Where will the estimate be most wrong: on blurred images, which look like nothing much, or on turned
# ones, which may look like something else?

# %%
built = yours_or_ours(track_record, wilson_interval)
shifts = {
    "as it is": Shift(),
    "blurred": Shift(blur=SIZE / 16),
    "faint": Shift(contrast=0.3),
    "noisy": Shift(noise=0.3),
    "turned": Shift(rotation=90),
    "negative": Shift(contrast=-1),
}
sites = [(predict_logits(model, shift(hidden.floats())), hidden.labels_for(model)) for shift in shifts.values()]
estimates, truths = built.track_record((source_logits, source_labels), sites)

record = {}
for name, site, guess, truth in zip(shifts, sites, estimates, truths, strict=True):
    ends = built.wilson_interval(estimator.confidence_and_right(*site)[1])
    measured = {"accuracy": float(truth), "n": len(hidden), "interval": [float(end) for end in ends]}
    record[name] = {"estimated": float(guess), "measured": measured}
plots.accuracy_bars(record, f"Your estimate on {target}, against its labels")

# %% [markdown]
# The estimate fails in both directions. A faint image shrinks all the logits, so the model is unsure of answers that
# are still right, and the estimate is far too low. A turned or negative one can make it sure and wrong, and the
# estimate is too high. So a low estimate is a reason to go and label some images, and a high one is no promise.
#
# Below are the target's classes, and its **reliability plot**. That sorts the images into bins by confidence, and draws
# each bin's accuracy. Dots under the dashed line mean that the model is surer than it should be. The **calibration
# error** is the mean distance of an image's dot from that line.

# %%
plots.score_card(scores[target], target)

# %% [markdown]
# ## Which images fail?
#
# The bars say which classes fail, but not what they are taken for. The **confusion matrix** $C$ does: $C_{ij}$ counts
# the images of class $i$ that the model calls $j$.
#
# ### Exercise 6: count the confusions
#
# Return $C$. It has a row and a column for every class, even for one that has no images.
#
# <details><summary>Hint</summary>
#
# A loop over the images will do. Without one: can you give each cell of the table a single number, and count those?
#
# </details>


# %%
def confusion_counts(labels, predicted, n_classes):
    """labels, predicted: (image,). Returns a table, (n_classes, n_classes)."""
    # BEGIN SOLUTION
    return (labels * n_classes + predicted).bincount(minlength=n_classes**2).view(n_classes, n_classes)
    # END SOLUTION


dglab.check(confusion_counts)

# %% [markdown]
# **Predict.** Will the target's errors be spread evenly, pair up similar classes, or pour into one or two classes?
#
# Then click a cell, or use the menus, to see its images and their files.

# %%
explorers.error_browser(run, domains)

# %% [markdown]
# Each pattern points to a different remedy.
#
# - **A dark column.** The model answers one class whenever it is lost. The target is far from all the sources, and
#   augmentation, or one more source, is the first thing to try.
# - **A dark pair of cells** across the diagonal. Two classes look alike. Switch to a source: if the pair is there too,
#   the shift is not to blame.
# - **Errors where you side with the model.** Suspect the labels. The model's most confident errors come first, so that
#   you meet these early.
#
# ### Exercise 7: balanced accuracy
#
# If nine images in ten show healthy tissue, "always healthy" scores 90%. **Balanced accuracy** gives each class one
# vote. It is the mean of $C_{ii} / \sum_j C_{ij}$ over the classes *that have images*. Return it as a share, from 0
# to 1.
#
# <details><summary>Hint</summary>
#
# Work out each class's own accuracy first. What does a class with no images give, and how can you leave it out?
#
# </details>


# %%
def balanced_accuracy(counts):
    """counts: (true class, predicted class). Returns a scalar."""
    # BEGIN SOLUTION
    return (counts.diag() / counts.sum(dim=1)).nanmean()
    # END SOLUTION


if dglab.check(balanced_accuracy):
    from sklearn.metrics import confusion_matrix

    sample = domains[target].sample(500)
    answers = [model.classes[i] for i in predict_logits(model, sample.images).argmax(dim=1)]
    counts = torch.tensor(confusion_matrix([sample.classes[i] for i in sample.labels], answers))
    print(f"On {target}: {counts.trace() / counts.sum():.1%} plain, {balanced_accuracy(counts):.1%} balanced")

# %% [markdown]
# ## What does the model see?
#
# The last layer draws flat boundaries between the classes in the space of its input, the **features**. They carry
# over to the target only if its images land among the source images of the same class. *t-SNE* draws each image's
# features as a point on a plane, so that neighbours stay neighbours. That picture is called an *embedding*.
#
# **Predict.** Will the points gather by class or by domain? Then pick out the target, and colour by outcome.

# %%
explorers.embedding(run, domains)

# %% [markdown]
# Don't read much into the sizes of the islands or the gaps between them: t-SNE keeps neither. We can put the question
# to the features themselves. How often is an image's nearest neighbour of its own class, and how often from its own
# domain?
#
# ### Exercise 8: ask the neighbours
#
# Return the share of images whose nearest *other* image, by Euclidean distance, is in the same group. `groups` holds
# a number for each image: we will pass the classes, and then the domains.
#
# <details><summary>Hint</summary>
#
# Start from a table of all distances. Which entry of each row is the smallest? Overwrite those by their *place*, since
# rounding may keep them from being exactly zero.
#
# </details>


# %%
def neighbour_agreement(features, groups):
    """features: (image, feature); groups: (image,). Returns a scalar."""
    # BEGIN SOLUTION
    nearest = torch.cdist(features, features).fill_diagonal_(torch.inf).argmin(dim=1)
    return (groups[nearest] == groups).float().mean()
    # END SOLUTION


if dglab.check(neighbour_agreement):
    samples = [domain.scored_for(model).sample(100) for domain in domains.values()]
    features = torch.cat([features_of(model, sample.floats().to(device)).cpu() for sample in samples])
    by_class = torch.cat([sample.labels for sample in samples])
    by_domain = torch.cat([torch.full((len(sample),), number) for number, sample in enumerate(samples)])
    for name, groups in (("class", by_class), ("domain", by_domain)):
        chance = (groups.bincount() / len(groups)).square().sum()
        print(f"Same {name}: {neighbour_agreement(features, groups):.0%}, where chance gives about {chance:.0%}")

# %% [markdown]
# Agreement by domain above chance means that the features still tell where an image came from. That is no fault in
# itself. It hurts when the target lies apart from all the sources, where no training image has placed a boundary.
#
# Lesson 1's sliders test a guess about the cause. They distort a *source's* test images. Which of them harm this
# model, and could any of those occur at your next site?

# %%
explorers.shift_sliders(run, domains)

# %% [markdown]
# ## Do the sources' atoms fit the target?
#
# A BoMF layer rebuilds each small patch of an image from a few learned parts, its *atoms*. What it can't rebuild is
# the *residual*. So a small MetaCNN, a network with such layers, can serve as an instrument, whatever its accuracy:
# it shows whether the target is made of the same local parts as the sources. We train one on 32-pixel copies of the
# images.

# %%
metacnn = dglab.train(
    "metacnn_classroom", folder, target=target, steps=scaled(120), batch_size=BATCH, hidden=(), device=device
)
explorers.atlas(metacnn)

# %% [markdown]
# **Predict.** Which domain's use of the atoms will differ most from the first source's? And will the target lose more
# to the residual than the sources do?

# %%
explorers.atom_usage(metacnn)

# %%
explorers.residual_maps(metacnn)

# %% [markdown]
# A large residual means that the atoms lack something, such as a colour or a fine texture. A small one proves less:
# a smooth, bright image is easy to rebuild, however unfamiliar it is to the classifier.
#
# ## Is another method better?
#
# DSFG gives each source a group of first-layer filters, and mixes the groups anew for each image. It also updates the
# network several times a step. A gain over **plain** training might come from those updates alone (or, on the
# practice folder, from another network), so the comparison that counts is with the **control**. A *sweep* trains each
# *recipe*, a network with its training settings, once with each random seed. If it is stopped, the same cell goes on
# where it left off.
#
# **Predict.** Rank the recipes. Will the gaps between them be wider than the gaps between one recipe's seeds?

# %%
variants = {label: {"recipe": recipe} for label, recipe in RECIPES.items()}
if "RandConv" in variants:
    usual = dglab.get_recipe(RECIPES["control"]).augmentation  # it stays, so that only one thing differs
    variants["RandConv"]["augmentation"] = f"{usual}+randconv"
jobs = dglab.grid(variants, folder, targets=[target], seeds=SEEDS, steps=scaled(STEPS), **COMMON)
sweep = Path("sweeps", f"{folder.stem}_{jobs[0].name[-8:]}")  # that hash differs for other images, or another target
results = dglab.sweep(jobs, sweep, device=device)
plots.target_spread(results)

# %% [markdown]
# ### Exercise 9: the gain, and its error
#
# Runs with the same seed see the same batches, so we compare them in pairs: $d_k$ is the method's accuracy minus the
# control's, with seed $k$. Return the mean of the $n$ differences, and its **standard error**,
# $\operatorname{std}(d) / \sqrt{n}$, with the deviation of a sample.
#
# <details><summary>Hint</summary>
#
# How many numbers are left once the runs are paired? torch's `std` is that of a sample by default, and NumPy's is not.
#
# </details>


# %%
def gain_over_control(method, control):
    """Both are accuracies, (seed,). Returns the mean gain and its standard error."""
    # BEGIN SOLUTION
    gains = method - control
    return gains.mean(), gains.std() / len(gains) ** 0.5
    # END SOLUTION


on_target = results[results["role"] == "target"]
if dglab.check(gain_over_control):
    by_seed = on_target.pivot_table(index="seed", columns="label", values="accuracy")
    for label in by_seed.columns.drop("control"):
        gain, error = gain_over_control(*(torch.tensor(by_seed[name].tolist()) for name in (label, "control")))
        spread = f"a standard error of {100 * error:.1f}" if error > 1e-6 else "seeds that tie, and so no error bar"
        print(f"{label} against the control: {100 * gain:+.1f} points, with {spread}")

# %% [markdown]
# With so few seeds, the error is itself a rough guess. A 95% interval, the range of true gains that fit these runs,
# reaches 4.3 standard errors to each side with three seeds, and 12.7 with two. If it includes zero, the finding is
# "we can't tell yet", and the remedy is more seeds. Fix their number beforehand: if you add seeds until the interval
# clears zero, luck will sometimes do it for you.
#
# The sentences under the sweep's table follow this rule, and they say when a recipe differs from the control in more
# than one setting. `dglab.compare(sweep)` gives them as a table, and `dglab compare --format latex` typesets it.
#
# Two models with the same accuracy can still be right on different images. Here A is the control and B is the sweep's
# last recipe, both with the first seed. Choose "only B right", and look for what those images have in common.

# %%
first_seed = {row.label: sweep / "runs" / row.name for row in on_target.drop_duplicates("label").itertuples()}
explorers.side_by_side(first_seed["control"], first_seed[list(RECIPES)[-1]], domains)

# %% [markdown]
# Did DSFG's groups come to differ at all? They all start as the same filters. Show them "minus their mean" to see what
# each source has added.

# %%
explorers.group_filters(first_seed["DSFG"], domains) if "DSFG" in RECIPES else "DSFG needs three domains."

# %% [markdown]
# ## What you learned
#
# - Audit before you train. A leak or a missing class changes a score, and training goes on regardless.
# - The target is for the test alone. The sources' validation images make every choice.
# - Confidences can warn of a drop before anyone labels, but they can't see confident errors.
# - Confusions say which classes fail, their images suggest why, and the features show where the target lands.
# - A gain counts if it is over a matched control, and larger than the seeds can explain.
#
# **Where this fails.** The audit misses a cropped or turned copy, and it knows of a patient only if you name the
# group. One target and a few short runs say little about the next site. And we have now *looked* at
# the target. Whatever we change because of what we saw is tuned to it, and needs a fresh domain for its test.
#
# **Open questions**
#
# 1. Remove `targets=[target]` from the sweep, so that each domain is left out in turn. Does the ranking hold?
# 2. Add a variant with `"augmentation": "randconv"`. Does it move the score more than the method does? For which of
#    your classes would it destroy the label?
# 3. Are your folders the real domains? If one of them forms two islands in the embedding, what separates those?
# 4. You can afford 100 more labelled images. Would you take them from a source, from the target, or from a new domain?
#
# **Reading**
#
# - [Garg et al., *Leveraging Unlabeled Data to Predict Out-of-Distribution
#   Performance*](https://arxiv.org/abs/2201.04234) also shows that no such estimate can work for every shift.
# - [Guo et al., *On Calibration of Modern Neural Networks*](https://arxiv.org/abs/1706.04599) is about the reliability
#   plot, and how to straighten it.
# - [Koh et al., *WILDS*](https://arxiv.org/abs/2012.07421) collects real shifts, between hospitals, cameras and
#   countries.
#
# ## Hand it on
#
# The report is one file, with the scores and their intervals, the gains, the audit and the errors. It opens in any
# browser, without dglab or a network. It holds some of your images and their names, so share it only as you would share
# them. `dglab.report(run, out="run.html")` writes one on a single run. For a paper or a slide, keep an explorer in a
# variable: its `.save("errors.pdf")` writes the figure as it stands, and its `.to_frame()` gives the numbers.

# %%
print("Open", dglab.report(sweep, out=f"{sweep.name}_report.html", overwrite=True))

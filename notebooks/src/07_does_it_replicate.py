# %% [markdown]
# # 7. Does it replicate?
#
# **A paper says that its method gains 30 points. What would it take for you to believe that, or to doubt it?**
#
# By the end of this lesson you can
#
# - design a matched control, and say what an unmatched one gets wrong;
# - recognise a broken control;
# - put an interval on a gain, and check by simulation that it keeps its promise;
# - measure how much choosing on the target flatters a score;
# - build a paired study, and word a verdict that goes no further than its evidence.
#
# **You need** means and standard deviations, and a little pandas. From lesson 1: we train on *source* domains and test
# on unseen *targets*, and *RandConv* filters the training images at random. The methods on trial are MetaCNN, which
# adds *BoMF* layers to a plain network (lessons 2 to 4), and DSFG (lessons 5 and 6). You needn't know how they work.
# Allow 90 minutes.

# %%
import warnings

import torch
from scipy import stats

import dglab
from dglab import explorers, papers, plots, sweeps
from dglab.course import diagrams, scaled, yours_or_ours
from dglab.experiments import pick_device
from dglab.papers import load_records
from dglab.sweeps import read_records, tidy, verdict

device = pick_device()
print("Networks train on:", device)
torch.manual_seed(0)
papers.published_and_measured()

# %% [markdown]
# ## A claim, and our attempt
#
# The picture shows the MetaCNN paper's Table 2: train on MNIST, and test on three real benchmarks, SVHN (house
# numbers), MNIST-M (MNIST blended into photographs) and USPS (handwriting from envelopes). The stars are the published
# figures. The dots are runs that ship with dglab. Each line names a network and its augmentation; `no addressing` is
# MetaCNN with one of its parts removed, and `greyscale` a plain network on grey images. The lesson's last section
# explains the verdicts at the right. (The menu's other tables have more controls on digits, and both methods on the
# photographs and drawings of PACS. In "MetaCNN on PACS" the stars are an AlexNet's and our dots a ResNet's.) We found
# no code for either method, so these are our own implementations. In this lesson *our* runs are the shipped ones, and
# *yours* are those that you train.
#
# Start with the top line. **A replication first has to reproduce the baseline**, or else nothing below it can be
# compared. Our plain network lands within 3 points of the published one, a *point* being one percentage point of
# accuracy. With RandConv it gains much, though our short runs stay 6 or 7 points under that star. But our MetaCNN is
# no higher than the plain network, where the paper has it some 30 points above. Use the menu to check that no single
# target is to blame.
#
# Before we trust that, we should know the ways in which such a comparison goes wrong. You will walk into four traps
# on purpose, in a study small enough to run here.
#
# ## Trap 1: the unmatched control
#
# Suppose that you have just invented *label smoothing*: train toward 91% on the right class, and not toward 100%. You
# give your method every care, RandConv included, and compare it with the plain network as the literature reports it,
# without augmentation. You use a small network, and lesson 1's digits: `mnist` is the source, and `optical`,
# `blended` and `printed` are the targets.
#
# **Predict.** Which will score higher on the three targets?

# %%
domains, steps = dglab.load_domains("bundled"), scaled(300)
TARGETS = ["optical", "blended", "printed"]
METHOD = {"recipe": "erm_classroom", "label_smoothing": 0.1, "augmentation": "randconv"}

plain = dglab.train("erm_classroom", domains, source="mnist", steps=steps, device=device)
yours = dglab.train(**METHOD, data=domains, source="mnist", steps=steps, device=device, watch=explorers.LiveCurve())

# %%
plots.accuracy_bars({"plain": dglab.evaluate(plain, domains), "your method": dglab.evaluate(yours, domains)})

# %% [markdown]
# Look at `blended` and `printed`: you could write a paper about this. But the two runs differ in *two* ways, the
# smoothing and the augmentation, so the gap can't be credited to either. A **matched control** differs from the method
# in one way only. Here it is the plain network *with* RandConv.
#
# You also need more than one run of each. A *recipe* is a network with its training settings. A *seed* fixes a run's
# random choices: the first weights, the order of the images and the augmentation. A *sweep* trains each recipe with
# each seed, and returns a row for each run and domain. For the last trap, `n_monitored` has it also score 200 images
# of each target at every *checkpoint*, a step whose weights could be kept.
#
# **Predict.** Where will the matched control fall: below the method, level with it, or above it? (The sweep also
# prints intervals, which trap 3 explains.)

# %%
variants = {
    "plain": {"recipe": "erm_classroom"},
    "method": METHOD,
    "matched control": {"recipe": "erm_classroom", "augmentation": "randconv"},
}
jobs = dglab.grid(variants, "bundled", source="mnist", seeds=[1, 2, 3], steps=steps, n_monitored=200)
rows = dglab.sweep(jobs, "runs/replication", device=device, progress=False)

# %%
live = rows.pivot_table("accuracy", ["label", "seed"], "domain", sort=False)[TARGETS]
plots.seed_spread(live.assign(mean=live.mean(axis=1)).droplevel("seed"), "Three seeds each")

# %% [markdown]
# Read the gain in two parts. From `plain` to the matched control is the augmentation's. Only from the matched control
# to the method is the smoothing's, and that part may even be negative. We will soon ask whether it is more than luck.
#
# ## Trap 2: the broken control
#
# A control can match in every setting and still be worthless. This happened to us. The MetaCNN paper prints a learning
# rate of 0.0035, and we used it for the plain network too. It scored well on the source, so nothing looked wrong. But
# on the targets it was far under its published figure, and when we looked inside, most channels of its second layer
# never fired on any image.
#
# A ReLU whose input is negative for every image passes no gradient, so it stays **dead**. A few large steps at the
# start can kill most of a layer. Let us do that on purpose, with a high rate, and without the *warm-up* in which the
# rate usually rises from zero.
#
# **Predict.** Will the source's score give it away?

# %%
with warnings.catch_warnings(action="ignore"):  # dglab now warns of a collapse
    broken = dglab.train(
        "erm_classroom", domains, source="mnist", steps=steps, learning_rate=0.01, warmup=0, device=device
    )
for name, run in (("sound", plain), ("broken", broken)):
    print(f"{name}: {max(run.dead['channels'].values()):.0%} of the worst layer's channels are dead")
plots.accuracy_bars({"sound": dglab.evaluate(plain, domains), "broken": dglab.evaluate(broken, domains)})

# %% [markdown]
# The source's score doesn't show the damage. MNIST is so easy that a few live channels can read it. But you are no
# longer testing the network that you describe, and any change that happens to keep more channels alive will pass for a
# better method. So check a control in two ways before you use it: is it alive, and is it near its published figure?
#
# ## Trap 3: one seed
#
# Go back to the plot of three seeds. The dots on a line are the same recipe. Only the seed differs. Pick one dot from
# the method's line and one from the matched control's: how many different stories could a single run of each have
# told?
#
# A mean of several runs is steadier. If single runs have the standard deviation $s$, then the mean of $n$ runs has a
# smaller one, called its **standard error**:
#
# $$\text{SE} = s / \sqrt n .$$
#
# ### Exercise 1 (build): the standard error
#
# <details><summary>Hint</summary>
#
# A sample's deviation divides by $n - 1$. torch and NumPy differ on that, so check the default of the one that you
# use.
#
# </details>


# %%
def standard_error(scores):
    """scores: (seed,). Returns a scalar."""
    # BEGIN SOLUTION
    return scores.std() / len(scores) ** 0.5
    # END SOLUTION


dglab.check(standard_error)

# %% [markdown]
# We want the error of a *gain*. Runs with the same seed see the same batches, so we **pair** them: for each seed, take
# the method's mean over the targets, minus the control's. Then take the mean and the standard error of those
# differences. Three targets and three seeds make three differences, not nine, since one network's scores on different
# targets are not independent.
#
# ### Exercise 2: a gain with its error
#
# <details><summary>Hint</summary>
#
# How many numbers should be left before you call your `standard_error`? Which axis must go?
#
# </details>


# %%
def paired_gain(method, control):
    """method, control: (seed, target). Returns two scalars: the mean gain, and its standard error."""
    # BEGIN SOLUTION
    gains = (method - control).mean(dim=1)
    return gains.mean(), standard_error(gains)
    # END SOLUTION


if dglab.check(paired_gain):
    for control in ("plain", "matched control"):
        gain, error = paired_gain(*(100 * torch.tensor(live.loc[name].to_numpy()) for name in ("method", control)))
        print(f"Your method against {control}: {gain:+.1f} ± {error:.1f} points")

# %% [markdown]
# A **95% interval** is a range around the measured gain, wide enough that 19 studies in 20 would catch the true gain
# in theirs. The usual rule is two standard errors to each side. Does that keep its promise with three seeds? We can
# find out by simulation, where we know the truth.
#
# ### Exercise 3: how often does it catch the truth?
#
# Each row of `gains` is one study of a method that does nothing, so the true gain is 0. A study's interval is its
# mean, plus or minus `factor` standard errors. Return the share of the studies whose interval holds 0.
#
# <details><summary>Hint</summary>
#
# Your `standard_error` handles one row, and here you need one for every row. An interval holds 0 if the mean is no
# farther from 0 than what?
#
# </details>


# %%
def interval_coverage(gains, factor):
    """gains: (study, seed). Returns a scalar."""
    # BEGIN SOLUTION
    errors = gains.std(dim=1) / gains.shape[1] ** 0.5
    caught = gains.mean(dim=1).abs() <= factor * errors
    return caught.float().mean()
    # END SOLUTION


dglab.check(interval_coverage)

# %% [markdown]
# **Predict.** With three seeds and two standard errors, how many studies in 100 will claim an effect that isn't there?

# %%
simulator, factors = yours_or_ours(interval_coverage), torch.linspace(1, 6, 26).tolist()
coverage = {}
for n_seeds in (3, 5, 30):
    studies = torch.randn(20_000, n_seeds)
    coverage[f"{n_seeds} seeds"] = [100 * simulator.interval_coverage(studies, factor) for factor in factors]
print(f"With 3 seeds, two standard errors catch the truth in {coverage['3 seeds'][5]:.0f}% of the studies.")
coverage["the promise"] = [95] * len(factors)
plots.curves(coverage, factors, xlabel="standard errors to each side", ylabel="caught (%)", title="20,000 studies")

# %% [markdown]
# About 18 studies in 100 claim an effect, where the rule promised 5.
# The trouble is that $s$ is itself a guess. Three numbers quite
# often lie close together by luck, and then the interval is far too narrow. To make up for that, the factor must be
# 4.3 with three seeds, and 2.8 with five. These are the places where the curves cross the line. For Gaussian luck they
# are known exactly: they come from Student's $t$ distribution with $n - 1$ *degrees of freedom*.
#
# ### Exercise 4 (build): the t-interval
#
# Return the lower and the upper end of the 95% interval for the mean of `gains`. `stats.t.ppf(q, degrees)` is the
# value under which a share $q$ of that distribution lies.
#
# <details><summary>Hint</summary>
#
# The 5% that the interval misses is shared between its two sides. Try your factor with three seeds: you know what it
# should be.
#
# </details>


# %%
def t_interval(gains):
    """gains: (seed,). Returns two scalars."""
    # BEGIN SOLUTION
    factor = stats.t.ppf(0.975, len(gains) - 1)
    reach = factor * standard_error(gains)
    return gains.mean() - reach, gains.mean() + reach
    # END SOLUTION


if dglab.check(t_interval):
    smoothing = 100 * (live.loc["method"] - live.loc["matched control"]).mean(axis=1)
    low, high = t_interval(torch.tensor(smoothing.to_numpy()))
    print(f"Label smoothing gains between {low:+.1f} and {high:+.1f} points.")

# %% [markdown]
# If that includes zero, these runs can't tell whether smoothing helps or harms.
# `dglab.compare("runs/replication", control="matched control")` gives the same interval.
#
# Note what the error bar leaves out: it says how the score would move with another seed, and nothing of another
# target or learning rate.
#
# **Predict.** The DSFG paper credits one part of its method, the *meta step*, with 1 point. Can three seeds detect
# that? Here is our comparison on the bundled digits, with each domain left out in turn. `dsfg_no_meta` lacks that
# step, `baseline` is the plain network, and `baseline_fconv` has DSFG's extra filters but no way to choose among
# them.

# %%
shipped = tidy(load_records("dsfg_comparison")).query("role == 'target'")
by_seed = 100 * shipped.pivot_table("accuracy", "seed", "label")  # the mean over the four targets
for control in ("dsfg_no_meta", "baseline", "baseline_fconv"):
    gains = by_seed["dsfg"] - by_seed[control]
    print(f"dsfg against {control:15}{gains.mean():+.2f} ± {gains.sem():.2f}   by seed: {gains.round(1).tolist()}")

# %% [markdown]
# Only the gain over `baseline_fconv` stands clear of its error. The other two change sign from seed to seed. That
# doesn't show them to be zero: a 95% interval around either includes zero, and 1 point too. "We saw no gain" and "there
# is no gain" are different statements.
#
# ## Trap 4: choosing on the target
#
# A run passes through many checkpoints, and we report one. dglab keeps the one that does best on the *source's*
# validation images. It is tempting to keep the one that does best on the target. That is called **oracle selection**,
# since it needs the labels of the very domain that we claim not to have seen.
#
# ### Exercise 5 (build): honest selection
#
# For each run, return its score on the target at the checkpoint with the best validation score. If several tie, take
# the first.
#
# <details><summary>Hint</summary>
#
# For each run, find the *place* of the best score in `validation`. Then read `target` at that place.
#
# </details>


# %%
def honest_scores(validation, target):
    """validation, target: (run, checkpoint). Returns (run,)."""
    # BEGIN SOLUTION
    return target[torch.arange(len(target)), validation.argmax(dim=1)]
    # END SOLUTION


dglab.check(honest_scores)

# %% [markdown]
# ### Exercise 6: what the oracle gains
#
# In each run, the oracle takes the best score on the target. Return its mean gain over honest selection.
#
# <details><summary>Hint</summary>
#
# The oracle has one score for each run, and so has your `honest_scores`.
#
# </details>


# %%
def oracle_gain(validation, target):
    """validation, target: (run, checkpoint). Returns a scalar."""
    # BEGIN SOLUTION
    return (target.amax(dim=1) - honest_scores(validation, target)).mean()
    # END SOLUTION


records = read_records("runs/replication")
if dglab.check(oracle_gain):
    validation = torch.tensor([record["history"]["validation_accuracy"] for record in records])
    for name in TARGETS:
        target = torch.tensor([record["history"][f"oracle/{name}"] for record in records])
        print(f"On {name}, the oracle gains {100 * oracle_gain(validation, target):.1f} points.")

# %% [markdown]
# **Predict.** Can the oracle's gain ever be negative? Will it be larger for a target whose curve is smooth, or
# jagged? Look through your nine runs.

# %%
explorers.selection(records)

# %% [markdown]
# The oracle's gain can't be negative, and every wobble of the curve makes it larger.
# Some of the wobble is real: a network can get worse
# on a target while it gets better on the source. Some is the luck of these 200 images, and wouldn't recur on others.
# Here are the shipped runs on the real benchmarks, each scored on 300 images of a target. Compare the oracle's
# average gain with the 1.5 points that separate DSFG from its baseline in the paper. A larger test set would leave
# the oracle less luck to choose from.

# %%
explorers.selection(load_records("metacnn_table2"))

# %% [markdown]
# Checkpoints are only one thing that can be chosen. Learning rates, augmentations and seeds can be too. Suppose that a
# change does *nothing*, and that each try of it scores the truth plus luck. A lab makes $n$ tries, and reports its
# best.
#
# ### Exercise 7: the best of n
#
# Each row of `luck` holds one lab's tries. Each lab makes only its first `n` tries, and reports the best of them.
# Return the mean of those reports.
#
# <details><summary>Hint</summary>
#
# The two axes get different treatment: one lab's tries, and then the labs.
#
# </details>


# %%
def best_of(luck, n):
    """luck: (lab, try). Returns a scalar."""
    # BEGIN SOLUTION
    return luck[:, :n].amax(dim=1).mean()
    # END SOLUTION


dglab.check(best_of)

# %% [markdown]
# **Predict.** Let luck be as large as the spread between your own seeds. How much will the best of 5 tries seem to
# gain? And the best of 30?

# %%
spread = 100 * live.mean(axis=1).groupby("label").std().mean()
luck, labs = spread * torch.randn(2000, 30), yours_or_ours(best_of)
plots.curves(
    {"a change that does nothing": [labs.best_of(luck, n) for n in range(1, 31)]},
    range(1, 31),
    xlabel="tries",
    ylabel="reported gain (points)",
    title=f"The best of n, if seeds differ by {spread:.1f} points",
)

# %% [markdown]
# On average, the best of 5 tries is about 1.2 standard deviations above the truth, and the best of 30 about 2. Nobody
# need cheat for this to happen. The cure is to make every choice on other data, to score the target once, and to say
# how many things you scored on it.
#
# ## Your own study
#
# Now build a study that avoids all four traps. With several domains, the custom is to **leave one out**: each is the
# target in turn, and the others are the sources. No one can then pick the target that flatters their method.

# %%
diagrams.leave_one_out(list(domains))

# %% [markdown]
# ### Exercise 8 (build): the splits
#
# Return a list with a pair for each domain, in order: the list of its sources' names, and its own name as the target.
#
# <details><summary>Hint</summary>
#
# For one target, which names are left? Don't remove anything from the list that you were given.
#
# </details>


# %%
def leave_one_out(names):
    """["a", "b"] gives [(["b"], "a"), (["a"], "b")]."""
    # BEGIN SOLUTION
    splits = []
    for target in names:
        sources = [name for name in names if name != target]
        splits.append((sources, target))
    return splits
    # END SOLUTION


dglab.check(leave_one_out)

# %% [markdown]
# ### Exercise 9 (build): a paired study
#
# `train_once(variant, sources, target, seed)` trains one run, where `variant` is `"method"` or `"control"`. It returns
# two tensors with a value for each checkpoint: the accuracy on the sources' validation images, and on the target.
# Score each run honestly. Return each seed's gain of the method over the control, as a mean over the targets.
#
# <details><summary>Hint</summary>
#
# Three loops, of which the outermost should be the one whose results you return. Your `honest_scores` takes a stack of
# runs; one run can be made a stack of one.
#
# </details>


# %%
def paired_study(train_once, names, seeds):
    """Returns (seed,)."""
    # BEGIN SOLUTION
    by_seed = []
    for seed in seeds:
        gains = []
        for sources, target in leave_one_out(names):
            scores = {}
            for variant in ("method", "control"):
                validation, on_target = train_once(variant, sources, target, seed)
                scores[variant] = honest_scores(validation[None], on_target[None])[0]
            gains.append(scores["method"] - scores["control"])
        by_seed.append(torch.stack(gains).mean())
    return torch.stack(by_seed)
    # END SOLUTION


dglab.check(paired_study)

# %% [markdown]
# RandConv was worth tens of points with one source. Your study asks whether it still helps with three, of which at
# least one is already coloured. That takes 24 runs, so the network is very small and the runs are short. The question,
# the seeds and their number are fixed *before* we look.
#
# **Predict.** For RandConv's gain in points, write down an interval that you are 95% sure of.

# %%
built = yours_or_ours(paired_study, t_interval)
TINY = {"method": "erm", "channels": (8, 16, 32), "batch_size": 12, "learning_rate": 0.005, "warmup": 0.2}
small = {
    name: dglab.Domain(name, d.images[:1100], d.labels[:1100], d.classes, 1000, 100) for name, d in domains.items()
}
your_records = []


def train_once(variant, sources, target, seed):
    augmentation = "randconv" if variant == "method" else "none"
    settings = {"source": sources, "seed": seed, "augmentation": augmentation, "steps": scaled(150), **TINY}
    watched = {"the target": domains[target].test.first(300)}
    run = dglab.train("baseline", small, monitor=watched, device=device, progress=False, **settings)
    history = {key: [row[key] for row in run.history] for key in run.history[0]}
    your_records.append({"label": f"{variant} for {target}", "seed": seed, "history": history, "target": None})
    return torch.tensor(history["validation_accuracy"]), torch.tensor(history["oracle/the target"])


your_gains = 100 * built.paired_study(train_once, list(domains), [0, 1, 2])
low, high = built.t_interval(your_gains)
print("By seed:", ", ".join(f"{gain:+.1f}" for gain in your_gains))
print(f"RandConv gains {your_gains.mean():+.1f} points, with a 95% interval from {low:+.1f} to {high:+.1f}.")
explorers.selection(your_records)

# %% [markdown]
# Say your finding in one sentence, with its limits. Then look through the runs: are the curves still rising at the
# end? An augmentation slows learning, so a short study is unkind to it. The interval knows nothing of that.
#
# ## The verdict
#
# Now back to the real benchmarks, with all the traps in mind. The first three lines below have live and matched
# controls, three seeds, and checkpoints chosen on the source. The second even shows a small loss, though its control
# is too far under the published RandConv for a verdict. We add `robust`, our own recipe. It is the plain network, with
# a fixed edge filter in front, trained on MNIST digits that are warped, repainted and blurred at random. Each line
# below is a gain in points, with its 95% interval.
#
# dglab judges every published gain by one rule. It **holds** if our interval lies above zero, and **holds, but is
# smaller** if it also lies under the published gain. It **doesn't hold at this scale** if the interval reaches down to
# zero or below, and lies wholly under the published gain. And the test is **inconclusive** if the interval has room
# for both, or if our control is more than 5 points short of the paper's, since then we have not rebuilt their
# experiment.

# %%
real = tidy(load_records("metacnn_table2") + load_records("robust"))
comparisons = [(f"MetaCNN, {name}", f"plain, {name}") for name in ("none", "randconv")]
for method, control in [*comparisons, ("plain, randconv", "plain, none"), ("robust", "plain, none")]:
    print(f"{method:18} against {control:17}{sweeps.paired_gain(real, method, control)}")

bomf = sweeps.paired_gain(real, "MetaCNN, none", "plain, none")
print("\nThe published gain of 29 points", verdict(bomf, published=29.0))

# %% [markdown]
# **Predict.** Which of these sentences do the figures support?
#
# 1. BoMF doesn't help.
# 2. The paper's result is wrong.
# 3. As we implemented it, and at our scale, BoMF gives nothing like the published gain on these targets.
# 4. `robust` shows that edge filters are worth over 30 points.
#
# <details><summary>Answer</summary>
#
# Only 3. We trained for 1,500 steps where the paper takes 37,500, with other learning rates and a second BoMF layer
# that has a quarter of the windows, and we had to guess at details that the paper leaves out. Any of those could
# matter, so 1 and 2 go too far. Nor can these traps be blamed on the paper: we have no evidence that it fell into
# any.
#
# Sentence 4 is trap 1 again. `robust` differs from the plain run in its filter, its augmentation, its batch size, its
# length and its label smoothing. And we designed its augmentation knowing that the targets have neighbouring digits
# and textured backgrounds. No target image was trained on, but that knowledge is a kind of oracle too.
#
# </details>
#
# ## What you learned
#
# - Reproduce the baseline first, and check that it is alive. Then change one thing.
# - Report a gain with its t-interval over seeds. Finding no gain is not the same as showing that there is none.
# - Any choice that is made on the target makes the score too high. More options to choose from make it higher still.
# - When you state a result, say which implementation, data and length of training it is about.
#
# **Where this fails.** A matched control can be unfair too: if a method needs another learning rate, the same one for
# both is a handicap. And source validation is honest but weak, since it can't see which checkpoint suits a target.
#
# **Open questions**
#
# 1. Give your method and its control each a choice of three learning rates, made on the source. Does the gain move?
# 2. Choose checkpoints on `blended`, and score them on `printed`. Is that honest? Does it beat source validation?
# 3. With the spread of your paired differences, how many seeds would bring the standard error down to half a point?
#
# **Reading**
#
# - [Gulrajani and Lopez-Paz, *In Search of Lost Domain Generalization*](https://arxiv.org/abs/2007.01434) gave many
#   methods the same search and the same rule for selection. None was clearly ahead of plain training.
# - [Bouthillier et al., *Accounting for Variance in Machine Learning Benchmarks*](https://arxiv.org/abs/2103.03098)
#   measures what varies besides the seed.
# - [Cawley and Talbot, *On Over-fitting in Model Selection*](https://jmlr.org/papers/v11/cawley10a.html) is the best
#   of $n$ at length.

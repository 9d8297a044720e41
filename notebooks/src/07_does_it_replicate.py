# %% [markdown]
# # 7. Does it replicate?
#
# **A paper says that its method gains 30 points. What would it take for you to believe that, or to doubt it?**
#
# By the end of this lesson you can
#
# - design a matched control, and say what an unmatched one gets wrong;
# - recognise a broken control;
# - put an interval on a gain, and check by simulation how often that interval contains the true gain;
# - measure how much a score rises when you choose on the target;
# - build a paired study, and write a verdict that claims no more than the study shows.
#
# **You need** means and standard deviations, and a little pandas. From lesson 1: we train on *source* domains and test
# on unseen *targets*, and *RandConv* filters the training images at random. The methods on trial are MetaCNN, which
# adds *BoMF* layers to a plain network (lessons 2 to 4), and DSFG (lessons 5 and 6). You needn't know how they work.
# Allow 90 minutes.

# %%
import warnings
from dataclasses import replace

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
# <!-- picture --> <!-- slide: MetaCNN adds *BoMF* layers to a plain network (lessons 2 to 4). *RandConv* filters the
# training images at random (lesson 1). -->
#
# <!-- picture --> The picture shows three targets from the MetaCNN paper's Table 2. Each network trains on MNIST, and
# is tested on SVHN (house numbers), MNIST-M (MNIST blended into photographs) and USPS (handwriting from envelopes).
# The stars are the published figures, and the dots are runs that come with dglab. <!-- notes --> We found no code for
# MetaCNN or DSFG, so we wrote both ourselves. In this lesson, *our* runs are those that come with dglab, and *your*
# runs are those that you train.
#
# <!-- picture --> Each row names a network and its augmentation. Pro-RandConv is a later form of RandConv, `no
# addressing` is MetaCNN with one part removed, and `greyscale` is a plain network on grey images. The lesson's last
# section explains the verdicts at the right. <!-- notes --> The menu has more tables, some of them on the photographs
# and drawings of PACS. (In "MetaCNN on PACS", the paper trains an AlexNet, and we train a ResNet.)
#
# <!-- picture --> Start with the top row. **A replication first has to reproduce the baseline.** If it doesn't, its
# other rows can't be compared with the paper's. Our plain network is about 3 points above the published one. (A
# *point* is one percentage point of accuracy.) RandConv adds about 14 points to it, but our short runs stay about 7
# points under the published RandConv. Our MetaCNN scores no higher than our plain network. In the paper, MetaCNN is 29
# points higher. <!-- notes --> Use the menu to look at each target alone.
#
# <!-- slide: We found no code for MetaCNN, so we wrote it ourselves. *Our* runs are those that come with dglab, and
# *your* runs are those that the lesson trains. -->
#
# Before we trust this result, we should know how such a comparison can go wrong. There are four common mistakes, which
# we call *traps*. <!-- notes --> You will make each of them on purpose, in a study that is small enough to run here.
# <!-- slide: We will make each of them on purpose, in a small study. -->
#
# ## Trap 1: the unmatched control
#
# Suppose that you have just invented *label smoothing*: the network is trained to give the right class 91%, and not
# 100%. You want your method to do well, so you also train it with RandConv. You compare it with the plain network as
# papers usually report it, without augmentation. You use a small network, and lesson 1's digits: `mnist` is the
# source, and `optical`, `blended` and `printed` are the targets.
#
# **Predict.** Which will score higher on the three targets?

# %% slide="none"
domains, steps = dglab.load_domains("bundled"), scaled(300)
TARGETS = ["optical", "blended", "printed"]
METHOD = {"recipe": "erm_classroom", "label_smoothing": 0.1, "augmentation": "randconv"}

plain = dglab.train("erm_classroom", domains, source="mnist", steps=steps, device=device)
yours = dglab.train(**METHOD, data=domains, source="mnist", steps=steps, device=device, watch=explorers.LiveCurve())

# %%
plots.accuracy_bars({"plain": dglab.evaluate(plain, domains), "your method": dglab.evaluate(yours, domains)})

# %% [markdown]
# Your method wins by 15 points or more on `blended` and on `printed`. But the two runs differ in *two* ways, the
# smoothing and the augmentation. So we can't tell which of the two caused the gain.
#
# ### A matched control
#
# A **matched control** differs from the method in one way only. Here it is the plain network *with* RandConv.
#
# You also need more than one run of each. A *recipe* is a network with its training settings. A *seed* fixes a run's
# random choices: the first weights, the order of the images and the augmentation. A *sweep* trains each recipe with
# each seed, and returns a row for each run and domain. A *checkpoint* is a step whose weights could be kept.
# <!-- notes --> With `n_monitored=200`, the sweep <!-- slide: Our sweep --> also scores 200 images of each target at
# every checkpoint. Trap 4 will use those scores.
#
# **Predict.** Will the matched control score nearer to the plain network, or nearer to your method? <!-- notes -->
# (The sweep also prints intervals, which trap 3 explains.)

# %% slide="none"
variants = {
    "plain": {"recipe": "erm_classroom"},
    "method": METHOD,
    "matched control": {"recipe": "erm_classroom", "augmentation": "randconv"},
}
jobs = dglab.grid(variants, "bundled", source="mnist", seeds=[1, 2, 3], steps=steps, n_monitored=200)
rows = dglab.sweep(jobs, "runs/replication", device=device, progress=False)

# %%
live = rows.pivot_table("accuracy", ["label", "seed"], "domain", sort=False)[TARGETS]
plots.seed_spread(live.assign(mean=live.mean(axis=1)).droplevel("seed"), "Accuracy on the targets, three seeds each")

# %% [markdown]
# The matched control is much nearer to your method. Look at the panel of the mean. From `plain` to the matched control
# is about 10 points, and RandConv causes that gain. From the matched control to the method is about 2 points, and only
# that gain can come from the smoothing. <!-- notes --> On your machine it may even be negative. <!-- slide: In another
# run it may even be negative. --> Trap 3 asks whether it is more than luck.
#
# ## Trap 2: the broken control
#
# A control can match in every setting and still be useless, if its training has gone wrong.
#
# If a ReLU's input is negative for every image, the ReLU passes no gradient. Its channel stops learning, and is called
# **dead**. A few large steps at the start of training can kill most of a layer. Let us do that on purpose. We use a
# high learning rate, and we leave out the *warm-up*, in which the rate usually rises from zero.
#
# **Predict.** Will the accuracy on the source, `mnist`, show the damage?

# %% slide="printed"
with warnings.catch_warnings(action="ignore"):  # dglab would warn of the dead channels
    broken = dglab.train(
        "erm_classroom", domains, source="mnist", steps=steps, learning_rate=0.01, warmup=0, device=device
    )
for name, run in (("sound", plain), ("broken", broken)):
    print(f"{name}: {max(run.dead['channels'].values()):.0%} of the worst layer's channels are dead")
plots.accuracy_bars({"sound": dglab.evaluate(plain, domains), "broken": dglab.evaluate(broken, domains)})

# %% [markdown]
# No. Over 80% of one layer's channels are dead, and the accuracy on `mnist` is still above 90%. MNIST is so easy that
# a few live channels are enough. But you are no longer testing the network that you describe. A change that only keeps
# more channels alive may then look like a better method. So check a control in two ways before you use it: count its
# dead channels, and compare its score with the published one.
#
# This also happens with published settings. The MetaCNN paper's learning rate is 0.0035. In a short run of ours, that
# rate killed about 42% of one layer of the plain network, so our other runs use a lower rate.
#
# ## Trap 3: one seed
#
# <!-- picture: three seeds each --> <!-- notes --> Go back to the plot of three seeds. <!-- slide: Look at the three
# seeds again. --> The dots in a row come from the same recipe, and only the seed differs. In the panel of `optical`,
# pick one dot from the method's row and one from the matched control's row. Can you pick a pair in which the method
# wins? And a pair in which it loses?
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
# The standard deviation of a sample divides by $n - 1$. `torch.std` does so by default. `numpy.std` divides by $n$,
# unless you pass `ddof=1`.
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
# Subtract the two tables, and average over the targets. That leaves one difference for each seed. Pass those
# differences to your `standard_error`.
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
# A **95% interval** is a range around the measured gain. It should be so wide that, in 19 studies out of 20, it
# contains the true gain. A common rule takes two standard errors to each side. Is that wide enough with three seeds?
# We can find out by simulation, because there we know the true gain.
#
# ### Exercise 3: how often does the interval contain the true gain?
#
# Each row of `gains` is one study of a method that does nothing, so the true gain is 0. A study's interval is its
# mean, plus or minus `factor` standard errors. Return the share of the studies whose interval contains 0.
#
# <details><summary>Hint</summary>
#
# Compute a mean and a standard error for every row, with `dim=1`. An interval contains 0 if the absolute value of its
# mean is at most `factor` standard errors.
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
# **Predict.** A study claims an effect if its interval doesn't contain 0. With three seeds and two standard errors,
# how many studies in 100 will claim an effect that isn't there?

# %%
simulator, factors = yours_or_ours(interval_coverage), torch.linspace(1, 6, 26).tolist()
coverage = {}
for n_seeds in (3, 5, 30):
    studies = torch.randn(20_000, n_seeds)
    coverage[f"{n_seeds} seeds"] = [100 * simulator.interval_coverage(studies, factor) for factor in factors]
print(f"With 3 seeds, two standard errors contain the true gain in {coverage['3 seeds'][5]:.0f}% of the studies.")
coverage["the aim, 95%"] = [95] * len(factors)
title = "How often the interval contains the true gain, in 20,000 simulated studies"
plots.curves(coverage, factors, xlabel="standard errors to each side", ylabel="studies (%)", title=title)

# %% [markdown]
# About 18 studies in 100 claim an effect, and a 95% interval should allow only 5. The reason is that $s$ is itself an
# estimate. Three numbers often lie close together by luck, and then the interval is far too narrow. So the factor must
# be larger: 4.3 with three seeds, and 2.8 with five. At those factors, the curves cross the line of 95%.
#
# ### Exercise 4 (build): the t-interval
#
# <!-- slide --> If the gains follow a normal distribution, the right factor is known exactly. It comes from Student's
# $t$ distribution with $n - 1$ *degrees of freedom*, where $n$ is the number of seeds. <!-- notes --> `stats.t.ppf(q,
# degrees)` is the value under which a share $q$ of that distribution lies.
#
# Return the lower and the upper end of the 95% interval: the mean of `gains`, minus and plus that factor times the
# standard error.
#
# <details><summary>Hint</summary>
#
# The interval leaves out 5% of the distribution: 2.5% below it, and 2.5% above it. So which $q$ gives its upper end?
# With three seeds, your factor should be 4.3.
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


dglab.check(t_interval)

# %% slide="printed"
smoothing = 100 * (live.loc["method"] - live.loc["matched control"]).mean(axis=1)
low, high = yours_or_ours(t_interval).t_interval(torch.tensor(smoothing.to_numpy()))
print(f"Label smoothing gains between {low:+.1f} and {high:+.1f} points.")

# %% [markdown]
# In our run, the interval lies a little above zero, so the smoothing probably helps a little. But three seeds give only
# a rough spread. On another computer, the interval may be wider, and contain zero. <!-- notes -->
# `dglab.compare("runs/replication", control="matched control")` gives the same interval.
#
# The interval says only how the gain would change with other seeds. It says nothing about another target, or another
# learning rate.
#
# **Predict.** <!-- notes --> The DSFG paper credits <!-- slide: DSFG is the method of lessons 5 and 6. Its paper
# credits --> one part of its method, the *meta step*, with 1 point. Can three seeds detect that? Here is our
# comparison on the bundled digits, with each domain left out in turn. `dsfg_no_meta` lacks that step, `baseline` is
# the plain network, and `baseline_fconv` has DSFG's extra filters but no way to choose among them.

# %%
shipped = tidy(load_records("dsfg_comparison")).query("role == 'target'")
by_seed = 100 * shipped.pivot_table("accuracy", "seed", "label")  # the mean over the four targets
for control in ("dsfg_no_meta", "baseline", "baseline_fconv"):
    gains = by_seed["dsfg"] - by_seed[control]
    with_interval = sweeps.paired_gain(shipped, "dsfg", control)
    print(f"dsfg against {control:15}{with_interval}   by seed: {gains.round(1).tolist()}")

# %% [markdown]
# No. Each line has the mean gain, and its 95% interval in brackets. Only the interval against `baseline_fconv` lies
# above zero. The other two gains change sign from seed to seed. That doesn't show that they are zero: both intervals
# contain zero, and both contain the paper's 1 point too. So we may say "we saw no gain", but we may not say "there is
# no gain".
#
# ## Trap 4: choosing on the target
#
# A run has many checkpoints, and we report one of them. *Honest selection* takes the checkpoint that does best on the
# *source's* validation images. It is tempting to take the one that does best on the target. That is called **oracle
# selection**. It uses the target's labels, so the target is no longer unseen.
#
# ### Exercise 5 (build): honest selection
#
# For each run, return its score on the target at the checkpoint with the best validation score. If several checkpoints
# tie, `dglab.train` takes the last of them, and so does the explorer below. The check has no ties.
#
# <details><summary>Hint</summary>
#
# `argmax` finds the index of the best score in each row of `validation`. To read one entry from each row of `target`,
# index it with the rows' numbers and those indices together. In a tie, `argmax` returns the first. To get the last,
# reverse both tensors with `.flip(1)`.
#
# </details>


# %%
def honest_scores(validation, target):
    """validation, target: (run, checkpoint). Returns (run,)."""
    # BEGIN SOLUTION
    return target.flip(1)[torch.arange(len(target)), validation.flip(1).argmax(dim=1)]
    # END SOLUTION


dglab.check(honest_scores)

# %% [markdown]
# ### Exercise 6: what the oracle gains
#
# In each run, the oracle takes the best score on the target. Return its mean gain over honest selection.
#
# <details><summary>Hint</summary>
#
# Take the largest score in each row of `target`. Subtract your `honest_scores`, and then average over the runs.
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
# jagged? <!-- notes --> Look through your nine runs.

# %%
explorers.selection(records)

# %% [markdown]
# The oracle's gain can't be negative, because the oracle may also take the checkpoint that honest selection takes. A
# jagged curve has higher peaks, so it gives the oracle a larger gain. Some rises and falls are real: a network can get
# worse on a target while it gets better on the source. Others are the luck of these 200 images, and other images
# wouldn't show them.
#
# ### The oracle on the real benchmarks
#
# Here are our runs on the real benchmarks, each scored on 300 images of a target. <!-- notes --> Compare the oracle's
# mean gain with the 1.5 points that separate DSFG from its baseline in the paper. (With a larger test set, luck would
# matter less, and the oracle would gain less.)

# %%
explorers.selection(load_records("metacnn_table2"))

# %% [markdown]
# <!-- picture --> <!-- slide: Compare the oracle's mean gain, at the right, with the 1.5 points by which the DSFG
# paper's method leads its baseline. -->
#
# You can also choose learning rates, augmentations and seeds on the target. Suppose that a change does *nothing*, so
# that the gain of each try is only luck. A lab makes $n$ tries, and reports the best one.
#
# ### Exercise 7: the best of n
#
# Each row of `luck` holds one lab's tries. Each lab makes only its first `n` tries, and reports the best of them.
# Return the mean of those reports.
#
# <details><summary>Hint</summary>
#
# Keep the first `n` columns. Take the largest value in each row, and then the mean of those values.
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
# **Predict.** Let the luck have the same standard deviation as your own seeds. How much will the best of 5 tries seem
# to gain? And the best of 30?

# %%
spread = 100 * live.mean(axis=1).groupby("label").std().mean()
luck, labs = spread * torch.randn(2000, 30), yours_or_ours(best_of)
reported = [labs.best_of(luck, n) for n in range(1, 31)]
print(f"In standard deviations, the best of 5 gains {reported[4] / spread:.1f}, and of 30 {reported[29] / spread:.1f}.")
plots.curves(
    {"a change that does nothing": reported},
    range(1, 31),
    xlabel="tries",
    ylabel="reported gain (points)",
    title=f"The best of n tries, if the standard deviation is {spread:.1f} points",
)

# %% [markdown]
# On average, the best of 5 tries seems to gain about 1.2 standard deviations, and the best of 30 about 2. This happens
# even if nobody means to cheat. To avoid it, make every choice on other data, and score the target once. Also report
# how many things you scored on the target.
#
# ## Your own study
#
# Now build a study that avoids all four traps. With several domains, the custom is to **leave one out**: each is the
# target in turn, and the others are the sources. Then nobody can report only their best target.

# %%
diagrams.leave_one_out(list(domains))

# %% [markdown]
# ### Exercise 8 (build): the splits
#
# Return a list with a pair for each domain, in order: the list of its sources' names, and its own name as the target.
#
# <details><summary>Hint</summary>
#
# For each target, build a new list of all the other names. Don't change the list that you were given.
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
# Score each run by honest selection. Return each seed's gain of the method over the control, as a mean over the
# targets.
#
# <details><summary>Hint</summary>
#
# Write three loops: over the seeds, over the splits from your `leave_one_out`, and over the two variants. Your
# `honest_scores` needs the shape (run, checkpoint), and `curve[None]` gives that shape to the curve of one run.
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
# With one source, RandConv gained about 10 points. Your study asks whether it still helps with three sources, of which
# at least one is already coloured. That takes 24 runs, so the network is very small and the runs are short. We fix the
# question and the seeds *before* we look at any result.
#
# **Predict.** For RandConv's gain in points, write down an interval that you are 95% sure of.

# %% slide="printed"
built = yours_or_ours(paired_study, t_interval)
TINY = {"method": "erm", "channels": (8, 16, 32), "batch_size": 12, "learning_rate": 0.005, "warmup": 0.2}
small = {name: replace(domain.first(1100), n_train=1000, n_validation=100) for name, domain in domains.items()}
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
# <!-- picture: By seed --> <!-- notes --> In our run of this cell, the interval contains <!-- slide: Here the interval
# contains --> zero, so the study can't tell whether RandConv helps here. <!-- notes --> Write your own finding in one
# sentence, with its limits. Then look through the runs. Are the curves still rising at the end? <!-- slide --> An
# augmentation slows learning, so it may lose in a short study and win in a long one. The interval doesn't include that
# doubt.
#
# ## The verdict
#
# Now we return to the real benchmarks. <!-- notes --> The next cell prints four <!-- slide: We will see four --> gains
# in points, each with its 95% interval. The first three avoid the traps: the controls are matched and alive, there are
# three seeds, and the checkpoints are chosen on the source. The fourth is the gain of `robust`, our own recipe. It is
# the plain network with a fixed edge filter in front, and it trains on MNIST digits that are warped, repainted and
# blurred at random.
#
# dglab judges every published gain by the same rule:
#
# | Our 95% interval | Verdict on the published gain |
# | --- | --- |
# | lies above zero, and reaches the published gain | **holds** |
# | lies above zero, but under the published gain | **holds, but is smaller** |
# | reaches zero or below, and lies under the published gain | **doesn't hold at this scale** |
# | contains both zero and the published gain | **inconclusive** |
#
# The test is also **inconclusive** if our control is more than 5 points under the paper's, because then we have not
# rebuilt their experiment. That is the case for <!-- notes --> the second line below: <!-- slide: the second line of
# the results: --> MetaCNN with RandConv shows a small loss, but our RandConv is too weak for a verdict.

# %% slide="printed"
real = tidy(load_records("metacnn_table2") + load_records("robust"))
comparisons = {
    "MetaCNN against plain": ("MetaCNN, none", "plain, none"),
    "MetaCNN against plain, both with RandConv": ("MetaCNN, randconv", "plain, randconv"),
    "RandConv against plain": ("plain, randconv", "plain, none"),
    "robust against plain": ("robust", "plain, none"),
}
for words, (method, control) in comparisons.items():
    print(f"{words:43}{sweeps.paired_gain(real, method, control)}")

bomf = sweeps.paired_gain(real, "MetaCNN, none", "plain, none")
print("\nThe published gain of 29 points", verdict(bomf, published=29.0))

# %% [markdown]
# <!-- picture: MetaCNN against plain --> **Predict.** Which of these sentences do the figures support?
#
# 1. BoMF doesn't help.
# 2. The paper's result is wrong.
# 3. As we implemented it, and at our scale, BoMF gains far less on these targets than the paper reports.
# 4. `robust` shows that edge filters gain over 30 points.
#
# <details><summary>Answer</summary>
#
# Only sentence 3. These runs have 1,500 steps, and the paper's have 37,500. We used other learning rates, and our
# second BoMF layer has a quarter of the windows. We chose atoms by OMP, where the paper uses ISTA. We also had to guess
# details that the paper leaves out. Any of those differences could matter, so sentences 1 and 2 claim too much. We also
# have no evidence that the paper made any of this lesson's four mistakes.
#
# Sentence 4 is trap 1 again. `robust` differs from the plain run in its filter, its augmentation, its batch size, its
# length and its label smoothing. Also, when we designed its augmentation, we knew that the targets have neighbouring
# digits and textured backgrounds. We trained on no target image, but using that knowledge is a form of trap 4.
#
# </details>
#
# ## Would longer training change the verdict?
#
# A short run may be unfair to a method that learns slowly. So we also trained MetaCNN and its control for all 37,500
# steps, with one seed. We gave both RandConv, though the paper mentions no augmentation for MetaCNN. <!-- notes --> One
# seed takes hours on a CPU. This MetaCNN has all the paper's windows, and its ISTA. The learning rate starts at 0.0001,
# to keep the channels alive. As in the paper, it drops twice, first at about step 16,000.
#
# We chose each checkpoint on the source. Along the way, we also scored 300 images of each target. Those curves need the
# targets' labels, as an oracle does. So we may look at them, but we may not choose on them.
#
# **Predict.** In the paper, MetaCNN leads RandConv by about 5 points. In our short runs it is about 2 points behind.
# Will it catch up? And how far will its lead move from one checkpoint to another?

# %%
long_runs = tidy(load_records("metacnn_full"))
final = 100 * long_runs.query("role == 'target'").pivot_table("accuracy", "label", "domain")
print("Accuracy (%) of the chosen checkpoints, on all our test images:")
print(final.assign(mean=final.mean(axis=1)).round(1).rename_axis(index=None, columns=None))
long_gain = sweeps.paired_gain(long_runs, "MetaCNN, randconv", "plain, randconv")
print(f"MetaCNN's gain: {long_gain}. Verdict: {verdict(long_gain, published=5.3)}.")
explorers.long_training()

# %% [markdown]
# <!-- picture --> **In this run, longer training does not bring the gain.** On all our test images, the control reaches
# about 75%, which is close to the published 76%. MetaCNN reaches about 71%, where the paper has 81.5%. <!-- notes -->
# So this time the control's mean passes our 5-point rule. Use the menu to find the target on which MetaCNN loses most.
# The curves use few images, so they differ from the printed scores by a few points.
#
# <!-- picture --> A negative lead means that MetaCNN is behind. A lab that stopped at step 8,500 would call the two
# networks level, and one that stopped at step 1,000 would report a large loss. <!-- notes --> In the first half, the
# lead varies by more than 10 points. The curves become calm after the learning rate drops.
#
# **One seed is weaker evidence than three seeds.** It gives no interval, so our rule still says *inconclusive*. The 75
# checkpoints don't help, because they all share that seed. But "the runs were too short" is now a less likely reason
# for the missing gain.
#
# ## What you learned
#
# - Reproduce the baseline first, and check it for dead channels. Then change one thing.
# - Report a gain with its t-interval over seeds. Finding no gain is not the same as showing that there is none.
# - Any choice that is made on the target makes the score too high. More options to choose from make it higher still.
# - When you state a result, say which implementation, data and length of training it is about.
#
# **Where this fails.** A matched control can be unfair too. If a method needs its own learning rate, then one rate for
# both puts the method at a disadvantage. And source validation is honest, but it can't tell which checkpoint is best
# for a target.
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
# - [Cawley and Talbot, *On Over-fitting in Model Selection*](https://jmlr.org/papers/v11/cawley10a.html) studies the
#   best of $n$ in detail.

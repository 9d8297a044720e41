# %% [markdown]
# # 10. Meta features at scale
#
# **On pixels, atoms became strokes and gained nothing. What do they become on the features of a foundation model?**
#
# **This lesson needs a download**, which lesson 11 uses too: the model `facebook/dinov2-small`, 88 MB,
# fetched once from Hugging Face. Without a network, put its files in a folder, and set `BACKBONE` to that folder. The
# first run also spends about two minutes on a laptop computing features, which are then kept on disk.
#
# By the end of this lesson you can
#
# - build a bag of atoms on a pretrained transformer, and read what each atom stands for;
# - explain any of its answers as an exact sum of votes;
# - find a planted shortcut without being told where it is, and remove it;
# - say how this relates to sparse autoencoders, and what "unseen" still means after pretraining.
#
# **You need** matrix products. From lessons 2 to 4: a *dictionary* of unit-length *atoms* rebuilds a vector from a few
# of them, whose weights are its *code*. From lesson 9: a *shortcut* is a cue that predicts the label in training, for
# a reason that won't last. Allow 90 minutes.

# %%
BACKBONE = "facebook/dinov2-small"

# %%
from dataclasses import replace

import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

import dglab
from dglab import explorers, plots
from dglab.course import diagrams, scaled, yours_or_ours
from dglab.experiments import pick_device
from dglab.pretrained import Bag, OnFeatures, compute_features

device = pick_device()
print("Networks train on:", device)
torch.manual_seed(0)
SOURCES, TARGET = ("flat", "painted", "shaded"), "stencil"
domains = dglab.load_domains("drawings", only=[*SOURCES, TARGET])
classes = domains[TARGET].classes
plots.image_rows({name: domain.images[5::18] for name, domain in domains.items()}, "Three sources and a target")

# %% [markdown]
# These are emoji by four sets of artists: [Twemoji](https://github.com/jdecked/twemoji),
# [Noto](https://github.com/googlefonts/noto-emoji), [Fluent](https://github.com/microsoft/fluentui-emoji) and
# [EmojiOne](https://www.emojione.com). `data/drawings/README.md` has their licences.
#
# There are eight classes: bird, building, clothing, fruit, mammal, plant, tool and vehicle. Each style draws
# the same 210 *subjects*, and of those 119 are for training, 30 for validation and 61 for the test. We train on the
# three coloured styles, and test on the black stencils.
#
# That is 357 images, far too few to learn what a mammal looks like. So we start from a network that has already
# learned to see.

# %%
diagrams.bag_of_atoms(domains["painted"].images[5])

# %% [markdown]
# This is lesson 2's bag once more: describe, look up, count, classify. Only the first step is new.
#
# ## Describe: tokens
#
# A *vision transformer* ([Dosovitskiy et al., 2021](https://arxiv.org/abs/2010.11929)) cuts an image into patches, here
# 256 in a 16 × 16 grid, and turns each into a vector, a **token**. In each of its layers every token looks at all the
# others, and updates itself. So at the end a token describes its patch *in context*: not "a brown curve", but
# something nearer to "the tip of a tail". One more token, the *class token*, has no patch, and sums up the image.
#
# **DINOv2** ([Oquab et al., 2024](https://arxiv.org/abs/2304.07193)) is such a network. Its authors trained it on 142
# million images with no labels, to give the same description for different crops of one image. Our model,
# `dinov2-small`, was *distilled* from their largest one: it was trained to copy that model's descriptions. We keep it
# **frozen**: its weights never change.

# %%
frozen = dglab.get_recipe("probe", backbone=BACKBONE).network.build(len(classes)).eval().to(device)
compute_features(frozen, list(domains.values()))


def batches_of(images):
    """Yield the images on the device, 32 at a time, with values in [0, 1]."""
    for batch in images.split(32):
        yield batch.to(device) / 255


def tokens_of(domain):
    """Return the tokens, (image, position, feature), in half precision to save memory."""
    return torch.cat([frozen.backbone(batch).tokens.flatten(2).mT.half() for batch in batches_of(domain.images)])


tokens = {name: tokens_of(domain) for name, domain in domains.items()}
print("(image, position, feature) =", tuple(tokens[TARGET].shape))

# %% [markdown]
# ### Exercise 1: where else is this?
#
# Return the cosine of the angle between a `query` token and every token of some images.
#
# <details><summary>Hint</summary>
#
# A cosine is a dot product of two vectors that both have unit length.
#
# </details>


# %%
def token_similarity(tokens, query):
    """tokens: (image, position, feature); query: (feature,). Returns (image, position)."""
    # BEGIN SOLUTION
    return F.normalize(tokens, dim=2) @ F.normalize(query, dim=0)
    # END SOLUTION


dglab.check(token_similarity)

# %% [markdown]
# We take one token from a drawing of a duck, at its beak, and light up the most similar tokens in each style.
#
# **Predict.** In lesson 2, a patch's nearest patches had its colour and its slant. What will this token's have?

# %%
finder = yours_or_ours(token_similarity)
duck, side = domains["painted"].groups.index("duck"), round(tokens[TARGET].shape[1] ** 0.5)
query = tokens["painted"][duck].view(side, side, -1)[side // 8, side // 8].float()  # near the top left

rows = {}
for name, domain in domains.items():
    similarity = finder.token_similarity(tokens[name].float(), query).cpu()
    best = similarity.amax(dim=1).topk(9).indices
    lit = (similarity[best] - 0.8 * similarity[best].amax(dim=1, keepdim=True)).relu()
    rows[name] = plots.spotlit(domain.images[best], lit.view(-1, side, side))
plots.image_rows(rows, "The tokens most like one at the painted duck's beak")

# %% [markdown]
# The nearest tokens are beaks, and then muzzles, whatever their colour, and in the black stencils too. SIFT was
# designed to ignore brightness. This descriptor has learned to ignore colour and drawing style as well.
#
# ## Look up: a few atoms for each token
#
# A token is 384 numbers, and no single one of them means anything. We want to write it as a sum of a few atoms that
# do. First we subtract the sources' mean token, which all share and which tells us nothing.
#
# For addressing we use **matching pursuit**, which is the name of lesson 2's loop: take the atom that best matches
# what is left of the token, and subtract as much of it as fits. One change will make the atoms easier to read. We
# allow only *positive* amounts, so that a code says "there is this much beak here", and never "this much of the
# opposite of a beak".
#
# ### Exercise 2 (build): pursuit
#
# Start with codes of zero, on the tokens' device, and with each token as its own *residual*. Then do this `n_active`
# times, for all tokens at once:
#
# 1. Find the atom whose dot product with the residual is largest, sign included.
# 2. The amount is that dot product, or zero if it is negative.
# 3. Add the amount to that atom's code, and take the amount times the atom from the residual.
#
# <details><summary>Hint</summary>
#
# `max` along an axis returns both the values and their places. To change one entry in each row, index with the rows'
# numbers and the places together. Don't change `tokens` itself.
#
# </details>


# %%
def pursue(tokens, atoms, n_active):
    """tokens: (token, feature); atoms: (atom, feature), of unit length. Returns the codes, (token, atom)."""
    # BEGIN SOLUTION
    codes = torch.zeros(len(tokens), len(atoms), device=tokens.device)
    residual = tokens
    for _ in range(n_active):
        correlation, best = (residual @ atoms.T).max(dim=1)
        amount = correlation.clamp(min=0)
        codes[torch.arange(len(tokens)), best] += amount
        residual = residual - amount[:, None] * atoms[best]
    return codes
    # END SOLUTION


dglab.check(pursue)

# %% [markdown]
# ### Learn the atoms
#
# As in lesson 4 we take turns: find the codes $\Gamma$ with the atoms $M$ fixed, and then improve the atoms with the
# codes fixed. Let $r_i$ be token $i$'s residual. The error $\tfrac12 \sum_i \lVert r_i \rVert^2$ has the gradient
# $-\sum_i \Gamma_{ij}\, r_i$ by atom $j$, and its curvature there is $\sum_i \Gamma_{ij}^2$. Their ratio is the step
# to the best place for that atom, if the others stood still. They don't, so we go only part of the way:
#
# $$m_j \leftarrow m_j + \text{rate} \cdot \frac{\sum_i \Gamma_{ij}\, r_i}{\sum_i \Gamma_{ij}^2 + 10^{-6}} .$$
#
# A rare atom moves as readily as a common one, and the small constant keeps an unused one where it is. If every code
# were 0 or 1, with one atom for each token, a rate of 1 would make this exactly k-means.
#
# ### Exercise 3 (build): the dictionary
#
# For each batch, find $\Gamma$ with your `pursue`; the residuals are the batch minus $\Gamma M$.
# Take that step, and scale the atoms back to unit length after it. No autograd is needed. Return the
# new atoms.
#
# <details><summary>Hint</summary>
#
# The numerator, for all atoms at once, is one matrix product. Its shape must be that of the atoms, which tells you
# what to transpose.
#
# </details>


# %%
def learn_dictionary(atoms, batches, n_active, rate):
    """atoms: (atom, feature), to start from; batches: yields tokens, (token, feature)."""
    # BEGIN SOLUTION
    for batch in batches:
        codes = pursue(batch, atoms, n_active)
        residual = batch - codes @ atoms
        pull = codes.T @ residual
        curvature = codes.square().sum(dim=0) + 1e-6
        atoms = F.normalize(atoms + rate * pull / curvature[:, None], dim=1)
    return atoms
    # END SOLUTION


dglab.check(learn_dictionary)

# %% [markdown]
# We start the atoms as random tokens, so that each matches some token from the start. No label is used.

# %%
learner = yours_or_ours(pursue, learn_dictionary)
N_ATOMS, N_ACTIVE = 256, 4


def learn_atoms(training_tokens):
    """The mean token, and the atoms."""
    centre = training_tokens[::10].float().mean(dim=0)

    def draw(n):
        return training_tokens[torch.randint(len(training_tokens), (n,))].float() - centre

    start = F.normalize(draw(N_ATOMS), dim=1)
    atoms = learner.learn_dictionary(start, (draw(4096) for _ in range(scaled(100))), N_ACTIVE, 0.5)
    for name, dictionary in (("at the start", start), ("learned", atoms)):
        batch = draw(4096)
        residual = batch - learner.pursue(batch, dictionary, N_ACTIVE) @ dictionary
        print(f"The atoms {name} leave {residual.square().sum() / batch.square().sum():.0%} of the energy.")
    return centre, atoms


def training_tokens():
    return torch.cat([tokens[name][: domains[name].n_train].flatten(0, 1) for name in SOURCES])


centre, atoms = learn_atoms(training_tokens())

# %% [markdown]
# ### You have just trained a sparse autoencoder
#
# An *autoencoder* turns a vector into a code and back, and learns from the difference. A **sparse autoencoder** allows
# only a few entries of the code to be active. They are now a main tool for looking inside language models ([Cunningham
# et al., 2024](https://arxiv.org/abs/2309.08600); [Gao et al., 2024](https://arxiv.org/abs/2406.04093)). The hope
# behind them is that a network has more concepts than it has neurons, and stores each as a direction, of which any one
# input needs only a few.
#
# | | A top-$k$ sparse autoencoder | BoMF, and your bag |
# | --- | --- | --- |
# | Decoder | a matrix of unit-length directions | the atoms |
# | Encoder | one learned linear layer, and then the $k$ largest | a search with the atoms themselves: ISTA or pursuit |
# | Loss | the reconstruction error | the same |
# | Dead atoms | revived by an extra loss | revived by a usage bias, or by a good start |
#
# The two differ in how they find the code. A learned encoder is quicker, and a search needs no second set of weights.
#
# ## Count and classify
#
# An image's **bag** has one number for each atom: the square root of its mean code, over the image's positions. As in
# lesson 2, the root keeps a large background from drowning a small part. We then scale each bag so that its length is
# $\sqrt{\text{the number of atoms}}$, which makes a typical entry about 1.
#
# ### Exercise 4 (build): the bag
#
# The library's `Bag` gives you `self.codes(tokens)`, which subtracts the mean token and then calls your `code`. Mind
# the shapes: the tokens arrive as a feature map, and `pursue` wants them as rows. Positions are counted row by row.
#
# <details><summary>Hint</summary>
#
# In `code`, first merge the rows and columns, then move the features to the last axis, and only then merge the images
# too. Undo that last merge on the result. In `forward`, `F.normalize` gives length 1.
#
# </details>


# %%
class MyBag(Bag):
    def __init__(self, centre, atoms, n_active):
        super().__init__(len(centre))
        self.centre, self.n_active = centre[:, None, None], n_active
        self.register_buffer("atoms", atoms)

    def code(self, centred):
        """centred: (image, feature, row, column). Returns (image, position, atom)."""
        # BEGIN SOLUTION
        by_position = centred.flatten(2).transpose(1, 2)
        codes = pursue(by_position.flatten(0, 1), self.atoms, self.n_active)
        return codes.reshape(len(centred), -1, len(self.atoms))
        # END SOLUTION

    def forward(self, features):
        """Returns the bags, (image, atom)."""
        codes = self.codes(features.tokens)
        # BEGIN SOLUTION
        roots = codes.mean(dim=1).sqrt()
        return F.normalize(roots, dim=1) * len(self.atoms) ** 0.5
        # END SOLUTION


dglab.check(MyBag)

# %% [markdown]
# A logistic regression reads the bags. We need a control, too. The usual way to use a frozen model is a **probe**: the
# same linear classifier, on the class token.
#
# **Predict.** A small CNN, trained from nothing on these sources, gets under a third of the stencils right. What will
# the bag score? Will it beat the probe?

# %%
built = yours_or_ours(MyBag)


@torch.no_grad()
def fitted(pool, data):
    """The frozen backbone, then `pool`, then a linear classifier fitted on the sources' training images."""
    parts = [data[name].train for name in SOURCES]
    images, labels = torch.cat([part.images for part in parts]), torch.cat([part.labels for part in parts])
    vectors = torch.cat([pool.eval()(frozen.backbone(batch)) for batch in batches_of(images)])
    regression = LogisticRegression(C=0.1, max_iter=500).fit(vectors.cpu(), labels)
    model = OnFeatures(frozen.backbone, pool, vectors.shape[1], len(classes)).eval().to(device)
    model.classifier.weight.copy_(torch.tensor(regression.coef_))
    model.classifier.bias.copy_(torch.tensor(regression.intercept_))
    model.classes, model.sources, model.image_size = classes, SOURCES, tuple(images.shape[2:])
    return model


yours = fitted(built.MyBag(centre, atoms, N_ACTIVE), domains)
cnn = dglab.train("erm_classroom", "drawings", source=SOURCES, steps=scaled(150), batch_size=16, device=device)
scores = {
    "a small CNN": dglab.evaluate(cnn, dglab.load_domains("drawings", size=32, only=list(domains))),
    "a probe": dglab.evaluate(fitted(frozen.pool, domains), domains),
    "the bag": dglab.evaluate(yours, domains),
}
plots.accuracy_bars(scores, f"{TARGET} is the target")

# %% [markdown]
# Pretraining is worth tens of points, more than every method of this course together. The bag and the probe are level,
# within what 210 images can tell. So the bag doesn't score higher. Its advantage is that we can see *why* it answers.
#
# ## The concept atlas
#
# Each tile at the left is an atom, shown by the place where it fires most. Click one. At the right are its strongest
# images in each domain, and the target's are among them, although no stencil was ever trained on.
#
# 1. Find an atom for a *part*, such as a wheel, an ear or a roof. Does it find that part in the stencils?
# 2. Sort by domain. These atoms stand for a *style*. Do they have much of a vote?
# 3. Click one of the images, to see which atoms voted for its label and which against. Find a wrong answer, and work
#    out why.

# %%
explorers.concept_atlas(yours, domains)

# %% [markdown]
# The names are ours: no one told an atom what to be, and some will resist any name. But the votes are exact. The logit
# of class $c$ is $b_c + \sum_j W_{cj}\, \text{bag}_j$, so the lead of one class over another is a sum too, with a term
# for each atom. Many explanations of networks are approximations, made after the fact. This one *is* the computation,
# from the bag on.
#
# ### Exercise 5: the votes
#
# Return each atom's contribution to the lead of class `label` over class `rival`.
#
# <details><summary>Hint</summary>
#
# Write out both logits, and subtract. What multiplies each entry of the bag?
#
# </details>


# %%
def atom_votes(bag, weight, label, rival):
    """bag: (atom,); weight: (class, atom); label, rival: whole numbers. Returns (atom,)."""
    # BEGIN SOLUTION
    return bag * (weight[label] - weight[rival])
    # END SOLUTION


dglab.check(atom_votes)

# %%
with torch.no_grad():
    bag = yours.embed(domains[TARGET].images[[domains[TARGET].groups.index("duck")]].to(device) / 255)[0]
    logits, (weight, bias) = yours.classifier(bag), yours.classifier.parameters()
    first, second = logits.topk(2).indices.tolist()
    votes = yours_or_ours(atom_votes).atom_votes(bag.cpu(), weight.cpu(), first, second)
    print(f"The stencil duck: {classes[first]} leads {classes[second]} by {logits[first] - logits[second]:.3f}.")
    print(f"The votes and the biases add up to {votes.sum() + bias[first] - bias[second]:.3f}.")
    print("The three largest come from the atoms", votes.topk(3).indices.tolist())

# %% [markdown]
# ## A planted shortcut
#
# Suppose that one source puts a banner on its pictures of one class, as a shop might on its clothing. We plant such a
# mark on the clothing of `flat`. In the target it misleads: there it is on everything *but* the clothing. Then we
# learn new atoms and a new classifier.
#
# **Predict.** The other sources' clothing has no mark, and the backbone knows well what a shirt is. Will the model
# care about the mark at all?


# %%
def with_mark(domain, where):
    """The domain, with a chequered band along the bottom of some images."""
    images = domain.images.clone()
    checks = (torch.arange(36)[:, None] // 6 + torch.arange(128) // 6) % 2 == 0
    images[where, :, -36:] = torch.where(checks, torch.tensor([220, 0, 160])[:, None, None], 255).byte()
    return replace(domain, images=images)


clothing = classes.index("clothing")
marked = dict(domains)
marked["flat"] = with_mark(domains["flat"], domains["flat"].labels == clothing)
marked[TARGET] = with_mark(domains[TARGET], domains[TARGET].labels != clothing)
compute_features(frozen, list(marked.values()))
tokens["flat"] = tokens_of(marked["flat"])

fooled = fitted(built.MyBag(*learn_atoms(training_tokens()), N_ACTIVE), marked)
for name, model in (("trained without the mark", yours), ("trained with it", fooled)):
    print(f"On the marked {TARGET}, {name}: {dglab.evaluate(model, marked)[TARGET]['accuracy']:.0%}")

rows = {}
for name in ("flat", TARGET):
    images, is_clothing = marked[name].images, marked[name].labels == clothing
    rows[name] = torch.cat([images[is_clothing][:4], images[~is_clothing][:8]])
plots.image_rows(rows, "Four pieces of clothing, and eight other things")

# %% [markdown]
# The band hides part of each drawing, so it costs even the first model something. The second loses more. A classifier
# takes any evidence that lowers its loss, and in training the mark was never wrong.
#
# Now pretend that you don't know about it, and put the target away. Lesson 9's principle of invariance still applies:
# a true concept goes with its class in *every* source, and this shortcut does so in one. Within some set of images,
# call an atom's **contrast** its mean entry in the bags of one class, minus its mean in the bags of that set's other
# classes.
#
# ### Exercise 6 (build): suspicion
#
# Return each atom's contrast within one source, minus its contrast within the other sources taken together.
#
# <details><summary>Hint</summary>
#
# You need four means, over four sets of images. Combine the masks with `&` and `~`. A small inner function saves
# writing the same thing twice.
#
# </details>


# %%
def shortcut_gap(bags, of_class, in_source):
    """bags: (image, atom); of_class, in_source: (image,) booleans. Returns (atom,)."""

    # BEGIN SOLUTION
    def contrast(among):
        return bags[among & of_class].mean(dim=0) - bags[among & ~of_class].mean(dim=0)

    return contrast(in_source) - contrast(~in_source)
    # END SOLUTION


dglab.check(shortcut_gap)

# %% [markdown]
# We try every pair of a class and a source, and keep each atom's largest gap. The atlas opens on your top suspect. Its
# own sorting by shortcut uses correlations in place of differences; see whether it agrees with you.

# %%
detective = yours_or_ours(shortcut_gap)
with torch.no_grad():
    images = torch.cat([marked[name].train.images for name in SOURCES])
    bags = torch.cat([fooled.embed(batch) for batch in batches_of(images)]).cpu()
labels = torch.cat([marked[name].train.labels for name in SOURCES])
origins = torch.cat([torch.full((marked[name].n_train,), number) for number, name in enumerate(SOURCES)])

gaps = [detective.shortcut_gap(bags, labels == c, origins == s) for c in range(len(classes)) for s in range(3)]
suspicion = torch.stack(gaps).amax(dim=0).topk(5)
for atom, gap in zip(suspicion.indices, suspicion.values, strict=True):
    print(f"atom {atom:3}: a gap of {gap:.1f}")

atlas = explorers.concept_atlas(fooled, {name: marked[name] for name in SOURCES})
atlas.set(sort="shortcut", atom=int(suspicion.indices[0]))

# %% [markdown]
# A suspect is not always a shortcut: a source may simply draw its shirts in its own way. It takes a person to look at
# the pictures and say "that is a banner". Look at your suspects, and switch off those that are, with the button. That
# sets their weights in the classifier to zero. Then we bring the target back. If you have switched off none, the next
# cell takes your top two.
#
# **Predict.** How much of the loss will come back? What will it cost on the sources?

# %%
guilty = list(atlas.controls["off"].value) or suspicion.indices[:2].tolist()
test = explorers.concept_atlas(fooled, marked)
before = test.accuracies()
after = test.set(off=guilty).accuracies()
plots.accuracy_bars({"as trained": before, f"without the atoms {guilty}": after}, "On the marked domains")

# %% [markdown]
# Switching off the atoms wins back the points that the shortcut cost, with no retraining and no target data. It can't
# win back the points that are lost because the band hides part of each drawing. In other cases some of the shortcut
# may stay: tokens look at each other, so a little of the mark leaks into the rest of the image.
#
# ## What does "unseen" mean now?
#
# We called the stencils unseen, and *our* training never saw one. But DINOv2 saw 142 million images from the web,
# which is full of icons, silhouettes and perhaps these very emoji. We can't check. So the jump in accuracy may show
# that the model generalizes across styles, or that for it there was no new style. For another pretrained model, CLIP,
# [Mayilvahanan et al. (2024)](https://arxiv.org/abs/2410.08258) removed the drawings and paintings from the training
# data, and report that much of the robustness to them went too.
#
# There is a second, smaller leak, and this one we can measure. Most stencils show a subject that training saw in
# another style.

# %%
target_score = scores["the bag"][TARGET]
new = target_score["unseen_groups"]
print(f"All {target_score['n']} stencils: {target_score['accuracy']:.0%}")
print(f"The {new['n']} whose subject training never saw: {new['accuracy']:.0%}")

# %% [markdown]
# Neither leak matters to someone who only wants a model that works, and for them the advice is plain: start from a
# pretrained model. Both matter to a claim about *methods*. A score on a foundation model is no like-for-like win over
# a paper that trained on the sources alone. The fair comparison is with a control on the same backbone, as our probe
# was.
#
# The library's version of this lesson is one call, `dglab.train("bag_of_atoms", "your_folder", target="a_domain")`. It
# uses `dglab.BoMF` for the atoms, and its atlas can save an edited model as a run.
#
# ## What you learned
#
# - A bag of atoms is a bag of visual words with a better descriptor, and a sum of atoms in place of one word.
# - On a foundation model's tokens, atoms become parts and styles. The same mathematics is called a sparse autoencoder.
# - With a linear classifier on the bag, an answer is an exact sum of votes, and a vote can be taken away.
# - The accuracy comes from pretraining, which has probably seen something like your target.
#
# **Where this fails.** The search finds only a shortcut that differs between the sources, and only if it has atoms of
# its own. An atom that looks like a wheel in its five strongest images may do something else in its weaker ones. And
# the votes explain the classifier, but not the transformer under it.
#
# **Open questions**
#
# 1. Plant the mark on the clothing of all three sources. What does your search find? Could you find it in the atlas by
#    eye?
# 2. Try 32 atoms, and 1,024. What happens to "wheel"? Is there a right number?
# 3. Switch off the atoms that belong most to one style. Does the target gain, as the MetaCNN paper would hope?
# 4. What target could you collect that you are *sure* no pretrained model has seen?
#
# **Reading**
#
# - [Oquab et al., *DINOv2*](https://arxiv.org/abs/2304.07193) shows parts that match across styles, by principal
#   components of the tokens.
# - [Makhzani and Frey, *k-Sparse Autoencoders*](https://arxiv.org/abs/1312.5663) derives the top-$k$ encoder from
#   sparse coding.
# - [Gao et al., *Scaling and evaluating sparse autoencoders*](https://arxiv.org/abs/2406.04093) meets lesson 4's dead
#   atoms again, with millions of them.

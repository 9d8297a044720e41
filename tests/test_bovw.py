from collections import Counter

import pytest
import torch
from sklearn.metrics import pairwise_distances_argmin

from dglab import DglabError, bovw


@pytest.fixture(scope="module")
def bag(bundled):
    return bovw.BagOfVisualWords.fit(bundled["mnist"].train.first(600), n_words=48)


def test_it_reads_digits(bag, bundled):
    assert bag.accuracy(bundled["mnist"].test.first(300)) > 0.7


def test_words_and_histograms_against_scikit_learn_and_a_counter(bag, bundled):
    images = bundled["printed"].images[:3]
    for descriptors, histogram in zip(bovw.sift_descriptors(images), bag.histograms(images), strict=True):
        counts = Counter(pairwise_distances_argmin(descriptors, bag.vocabulary))
        assert histogram.tolist() == pytest.approx([counts[word] / 49 for word in range(48)])


def test_sift_ignores_brightness_and_contrast_but_not_polarity(bundled):
    images = bundled["mnist"].images[:4] // 4
    plain = bovw.sift_descriptors(images)
    assert (bovw.sift_descriptors(2 * images + 60) - plain).norm(dim=2).median() < 0.02
    assert (bovw.sift_descriptors(255 - images) - plain).norm(dim=2).median() > 0.5


def test_float_images_are_refused():
    with pytest.raises(DglabError, match="Expected uint8"):
        bovw.sift_descriptors(torch.rand(1, 3, 32, 32))

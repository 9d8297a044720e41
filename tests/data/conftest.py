import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def cache():
    return Path(os.environ["DGLAB_CACHE"])


class Files:
    """Makes small image files. Picture number `n` is the same noise every time."""

    @staticmethod
    def pixels(n, size=16):
        return np.random.RandomState(n).randint(256, size=(size, size, 3), dtype=np.uint8)

    @staticmethod
    def encode(image, kind="png", **options):
        buffer = io.BytesIO()
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
        return buffer.getvalue()

    def png(self, n):
        return self.encode(self.pixels(n))

    def tree(self, domains=("a", "b"), classes=("cat", "dog"), n=5):
        """{"a/cat/0.png": content, ...}, with no picture twice."""
        names = [f"{domain}/{label}/{i}.png" for domain in domains for label in classes for i in range(n)]
        return {name: self.png(number) for number, name in enumerate(names)}

    @staticmethod
    def write(root, contents):
        for name, content in contents.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_bytes(content)
        return Path(root)


@pytest.fixture(scope="session")
def files():
    return Files()

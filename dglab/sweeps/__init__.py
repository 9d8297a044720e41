"""Many runs in one call: `jobs` says what they are, `running` trains them, and `comparing` judges them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""For tests whose reference is scikit-learn."""

import pytest
import sklearn
from packaging.version import Version

OLD_SKLEARN = Version(sklearn.__version__) < Version("1.9")
# Earlier ones take missing values in fewer trees and miscount them, weigh medians and classes in other ways, and lack
# some keywords.
recent_sklearn = pytest.mark.skipif(OLD_SKLEARN, reason="compares with scikit-learn 1.9 or later")


def is_before(library, version):
    return Version(library.__version__) < Version(version)

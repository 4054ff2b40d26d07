"""What an estimator hands its learner, so that tests can drive the learner and its kernels themselves."""

from unittest import mock

import pytest

from jitree.growing.binary.learner import BinaryLearner


class _Reached(Exception):
    pass


def learner_arguments(model, X, y, weights=None):
    """The training set, the settings and the bootstrap."""
    with mock.patch.object(BinaryLearner, "__init__", side_effect=_Reached) as made, pytest.raises(_Reached):
        model.fit(X, y, weights)
    return made.call_args.args[:3]

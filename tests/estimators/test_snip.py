import numpy as np
import pytest

import jitree
from tests.support.everyone import answers, each, has, make, problem


@each(has("pruning"))
def test_a_snipped_node_answers_for_its_rows(kind, tmp_path):
    X, y = problem(kind)
    tree = make(kind, pruning=None).fit(X, y)
    node = np.flatnonzero(tree.tree_.feature >= 0)[1]
    before = answers(tree, X)
    jitree.save(jitree.snip(tree, [node, tree.apply(X)[0]]), tmp_path / "tree")
    snipped = jitree.load(tmp_path / "tree")
    is_under = tree.decision_path(X).toarray()[:, node] > 0
    np.testing.assert_allclose(
        answers(snipped, X).reshape(120, -1)[is_under] - tree.tree_.value[node, 0], 0, atol=1e-12
    )
    np.testing.assert_array_equal(answers(snipped, X)[~is_under], before[~is_under])
    np.testing.assert_array_equal(answers(tree, X), before)
    assert jitree.snip(tree, 0).get_n_leaves() == 1 and jitree.snip(tree, []).get_n_leaves() == tree.get_n_leaves()


@pytest.mark.parametrize("nodes", [-1, [99], "1", [True], 1.0])
def test_other_numbers_are_refused(nodes):
    with pytest.raises(ValueError, match="numbers from 0 to 2; got"):
        jitree.snip(jitree.DecisionTreeClassifier().fit([[0], [1]], [0, 1]), nodes)

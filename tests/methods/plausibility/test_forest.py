import numpy as np
import pytest

from reportgen.methods.plausibility.forest import Forest, grow


def stored_forest(sample):
    forest, _ = grow(sample, np.arange(len(sample)) % 7.0, np.random.default_rng(0))
    return Forest.model_validate_json(forest.model_dump_json())


@pytest.mark.parametrize("width", [0, 1, 300])
def test_stored_trees_lead_to_the_leaves_that_scikit_learn_found(width):
    # So close together that single precision decides the side of a split.
    sample = 1 + np.random.default_rng(1).random((400, width)) * 1e-5
    forest = stored_forest(sample)
    assert (forest.apply(sample) == forest.leaves).all()
    assert (len(np.unique(forest.leaves)) > len(forest.roots)) == (width > 0)


def test_weights_are_those_of_a_loop_over_trees():
    sample = np.random.default_rng(1).random((60, 2))
    forest, positions = stored_forest(sample), np.array([-1, 3])
    leaves = forest.apply(np.array([[0.5, 0.5], sample[3]]))
    expected = np.zeros((2, 60))
    for query, position in enumerate(positions):
        for tree, leaf in enumerate(leaves[query]):
            if position < 0 or forest.out_of_bag[position, tree]:
                mates = [row for row in range(60) if forest.leaves[row, tree] == leaf and row != position]
                expected[query, mates] += 1 / len(mates)
    assert forest.summarise(lambda weights: weights, leaves, positions) == pytest.approx(expected / [[40], [20]])

"""The search against a loop over every candidate."""

from itertools import product

import numpy as np
import pytest

from reportgen.methods.counterfactual import SearchProblem, search


def random_problem(seed, features=5, options=5):
    """Effects with an interaction, and pairs of values that are not allowed together."""
    random = np.random.default_rng(seed)
    effects = np.column_stack([np.zeros(features), random.normal(0, 1, (features, options))])
    distances = np.column_stack([np.zeros(features), random.uniform(0.01, 1, (features, options))])
    forbidden = random.random((options + 1, options + 1)) < 0.3
    cutoff = random.uniform(1, 6)

    def predict(candidates):
        parts = effects[np.arange(features), candidates]
        scores = parts.sum(axis=1) + parts[:, 0] * parts[:, 1]
        return scores, scores >= cutoff

    return SearchProblem(
        list(distances), predict, lambda candidates: ~forbidden[candidates[:, 1], candidates[:, 2]], lambda _: True
    )


def is_answer(problem, candidates):
    return problem.predict(candidates)[1] & problem.allowed(candidates)


def brute_force(problem, most_changes):
    candidates = np.array(list(product(*(range(len(distances)) for distances in problem.distances))))
    ranked = []
    for candidate in candidates[is_answer(problem, candidates)].tolist():
        features = tuple(feature for feature, option in enumerate(candidate) if option)
        distance = sum(problem.distances[feature][candidate[feature]] for feature in features)
        if len(features) <= most_changes:
            ranked.append((len(features), distance, features, candidate))
    best, fewest = {}, min(ranked, default=[0])[0]
    for size, _, features, candidate in sorted(ranked):
        if len(best) < 3 and size == fewest:
            best.setdefault(features, candidate)
    return list(best.values())


def test_within_its_budget_it_gives_what_brute_force_does():
    sizes = set()
    for seed in range(30):
        problem = random_problem(seed, features=4)
        solution = search(problem, 3)
        assert solution.exhaustive
        assert solution.candidates.tolist() == brute_force(problem, 3)
        sizes.add(np.count_nonzero(solution.candidates[:1]))
    assert sizes == {0, 1, 2, 3}


@pytest.mark.parametrize("seed", range(12))
def test_past_its_budget_answers_are_valid_as_short_and_cannot_be_pruned(seed):
    problem = random_problem(seed, features=4, options=9)
    solution, expected = search(problem, 3, budget=400), brute_force(problem, 3)
    assert np.count_nonzero(solution.candidates[:1]) == np.count_nonzero(expected[:1])
    assert solution.exhaustive == (np.count_nonzero(expected[:1]) == 1)
    assert is_answer(problem, solution.candidates).all()
    for answer in solution.candidates:
        for feature in np.flatnonzero(answer):
            moved = np.tile(answer, (10, 1))
            moved[:, feature] = np.arange(10)
            nearer = problem.distances[feature] < problem.distances[feature][answer[feature]]
            assert not is_answer(problem, moved[nearer]).any()


def test_of_many_features_it_combines_those_that_do_most_and_keeps_to_its_budget():
    rows_asked = []

    def predict(candidates):
        rows_asked.append(len(candidates))
        scores = candidates @ np.arange(100.0)
        return scores, scores >= 20 * (99 + 98 + 97)

    distances = [np.linspace(0, 1, 21)] * 100
    solution = search(
        SearchProblem(distances, predict, lambda rows: np.ones(len(rows), bool), lambda _: True), 3, 3_000
    )
    assert solution.candidates.tolist() == [[0] * 97 + [20] * 3]
    assert (solution.combined, solution.exhaustive) == (list(range(85, 100)), False)
    assert max(rows_asked) <= 3_000


def test_a_candidate_that_is_not_confirmed_gives_way_to_the_next():
    problem = SearchProblem(
        [np.arange(5.0)],
        lambda candidates: (candidates[:, 0] * 1.0, candidates[:, 0] >= 2),
        lambda candidates: np.ones(len(candidates), bool),
        lambda candidate: candidate[0] != 2,
    )
    assert search(problem, 3).candidates.tolist() == [[3]]

"""The promises hold through random faults, and the cluster is whole again once they stop."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulation.history import GAPS, History, Move
from tests.simulation.moves import MOVES

SHAPES = st.fixed_dictionaries(
    {
        "slots": st.sampled_from((3, 1, 5, 7)),
        "etcd": st.sampled_from((("main",), ("main", "events"))),
    }
)
MOVE = st.builds(Move, st.sampled_from(list(MOVES)), st.integers(0, 999), st.sampled_from(GAPS))


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(at, marks=pytest.mark.slow) for at in range(100, 1000, 100))]
)
def test_a_hundred_seeded_histories(first):
    for seed in range(first, first + 100):
        try:
            History.of(seed).play()
        except AssertionError as error:
            error.add_note(f"Replay it: python -m tests.simulation.history {seed}")
            raise


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.builds(History, SHAPES, st.lists(MOVE, max_size=8).map(tuple), st.booleans()))
def test_histories_that_shrink_when_they_fail(history):
    assert history.play().defect() is None


def test_a_seed_always_gives_the_same_history():
    for seed in range(5):
        assert History.of(seed).play().story() == History.of(seed).play().story()

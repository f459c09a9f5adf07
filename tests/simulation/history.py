"""Random histories: faults, then calm, with the promises checked throughout.

`python -m tests.simulation.history SEED` replays one and prints its story.
"""

import logging
import random
import sys
from dataclasses import dataclass
from typing import NamedTuple

from tests.simulation.model.world import World
from tests.simulation.moves import MOVES
from tests.simulation.on_call import converge

BOTH = ("main", "events")
# Each shape's share of the histories. A shape is bootstrapped once per process, so they are few.
SHAPES = (
    (6, {"slots": 1}),
    (3, {"slots": 1, "etcd": BOTH, "kubernetes": True}),
    (3, {"slots": 1, "hooks": False}),
    (25, {"slots": 3}),
    (16, {"slots": 3, "zones": 1}),
    (8, {"slots": 3, "hooks": False}),
    (8, {"slots": 3, "group_per_slot": True}),
    (8, {"slots": 3, "kubernetes": True}),
    (5, {"slots": 3, "etcd": BOTH, "zones": 1}),
    (4, {"slots": 3, "etcd": BOTH, "group_per_slot": True, "kubernetes": True}),
    (7, {"slots": 5}),
    (2, {"slots": 5, "zones": 1, "hooks": False}),
    (1, {"slots": 5, "etcd": BOTH}),
    (4, {"slots": 7}),
)
# How long the world runs after a move. Most moves fall into the repair of the last.
GAPS = (0, 0, 0, 0.3, 1.0, 3.2, 3.6, 4.5, 8.0, 20.0)
# How coarsely the functions poll. With 0 they poll exactly as they ask to.
SLEEPS = (0, 1, 1, 3, 3, 3, 3, 3, 3, 3)
LOSSES = ("lose_instance", "lose_instance_and_volumes")


class Move(NamedTuple):
    name: str
    dice: int
    gap: float


@dataclass(frozen=True)
class History:
    shape: dict
    moves: tuple[Move, ...]
    automatic: bool = False
    shortest_sleep: float = 0.0
    seed: int = 0

    @classmethod
    def of(cls, seed):
        dice = random.Random(seed)
        (shape,) = dice.choices([shape for _, shape in SHAPES], [share for share, _ in SHAPES])
        weights = [weight for _, weight in MOVES.values()]
        names = dice.choices(list(MOVES), weights, k=dice.randint(1, 4))
        # Faults that wait for a call would strike nothing in a history with nothing to repair.
        names.insert(dice.randint(len(names) // 2, len(names)), dice.choice(LOSSES))
        moves = tuple(Move(name, dice.getrandbits(16), dice.choice(GAPS)) for name in names)
        return cls(shape, moves, dice.random() < 0.2, dice.choice(SLEEPS), seed)

    def play(self):
        config = {"recovery": "automatic"} if self.automatic else None
        world = World.healthy(self.seed, config, **self.shape)
        world.shortest_sleep = self.shortest_sleep
        for name, dice, gap in self.moves:
            world.write()
            MOVES[name][0](world, random.Random(dice))
            world.run(gap / 2)
            world.write()
            world.run(gap / 2)
        converge(world)
        return world


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    history = History.of(int(sys.argv[1]))
    print(history)
    try:
        print(history.play().story())
    except AssertionError as error:
        sys.exit(str(error))

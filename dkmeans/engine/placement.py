"""Which worker keeps which blocks."""

from collections.abc import Mapping, Sequence


def deal(n_blocks: int, most: int, held: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    """Up to `most` blocks for each worker of `held`, evenly. A block stays where it is held if there is room.

    >>> deal(6, 4, {"old": [0, 1, 2, 3], "new": []})
    {'old': [0, 1, 2], 'new': [3, 4, 5]}
    """
    each, extra = divmod(min(n_blocks, most * len(held)), len(held))
    fullest = sorted(held, key=lambda worker: -len(held[worker]))
    quotas = {worker: each + (place < extra) for place, worker in enumerate(fullest)}
    hands = {worker: list(numbers[: quotas[worker]]) for worker, numbers in held.items()}
    placed = {number for hand in hands.values() for number in hand}
    free = (number for number in range(n_blocks) if number not in placed)
    for worker, hand in hands.items():
        hand.extend(next(free) for _ in range(quotas[worker] - len(hand)))
    return hands

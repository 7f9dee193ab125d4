"""Who is measured with whom. In a round, no host is in two pairs."""

from collections.abc import Iterable, Sequence

Pair = tuple[str, str]


def round_robin(hosts: Sequence[str], most: int) -> list[list[Pair]]:
    """Rounds in which no pair comes twice. Where `most` is too few for all pairs, they are spread over the list."""
    # With an odd number of seats, the seats whose numbers add up to the round's are a pair, and one seat is left
    # over. It plays the last host, if the hosts are an even number.
    seats = len(hosts) - 1 + len(hosts) % 2
    count = min(most, seats) if len(hosts) > 1 else 0
    rounds = []
    for number in (step * seats // count for step in range(count)):
        pairs = []
        for seat in range(seats):
            other = (number - seat) % seats
            if seat < other:
                pairs.append((hosts[seat], hosts[other]))
            elif seat == other and seats < len(hosts):
                pairs.append((hosts[seat], hosts[-1]))
        rounds.append(pairs)
    return rounds


def into_rounds(pairs: Iterable[Pair]) -> list[list[Pair]]:
    rounds: list[tuple[list[Pair], set[str]]] = []
    for pair in pairs:
        free = next((found for found in rounds if found[1].isdisjoint(pair)), None)
        if free is None:
            rounds.append(free := ([], set()))
        free[0].append(pair)
        free[1].update(pair)
    return [members for members, _ in rounds]

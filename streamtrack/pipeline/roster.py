"""Which crew has which position. Moving one, and rescuing one from a dead crew, are both a resume from the store."""

import itertools
from collections import Counter
from typing import Protocol

from streamtrack.pipeline.keeper import Keeper
from streamtrack.pipeline.reports import Assignment
from streamtrack.sources.protocol import Source

IN_HAND = 2
"""Of a finished movie's positions, a crew holds the one that it reads and the next. Growing ones are all held."""


class Member(Protocol):
    """A crew, here or elsewhere."""

    def take(self, assignment: Assignment, source: Source) -> None: ...

    def drop(self, ticket: int) -> None: ...

    def dismiss(self) -> None: ...

    def join(self) -> None: ...


class Roster:
    def __init__(self, live: bool) -> None:
        self._most, self._tickets = float("inf") if live else IN_HAND, itertools.count(1)
        self.crews: dict[Member, list[int]] = {}
        """Each with its tickets, oldest first."""
        self.held: dict[int, Keeper] = {}
        """By the only tickets that are valid."""
        self.waiting: list[Keeper] = []
        self.losses = Counter[Keeper]()
        """How many crews in a row were lost while at work on a position."""

    @property
    def open(self) -> list[Keeper]:
        return [*self.held.values(), *self.waiting]

    def balance(self) -> None:
        """Afterwards no crew holds two more than another."""
        while self.crews:
            idlest, busiest = (pick(self.crews, key=lambda crew: len(self.crews[crew])) for pick in (min, max))
            if self.waiting and len(self.crews[idlest]) < self._most:
                keeper = self.waiting.pop(0)
            elif len(self.crews[busiest]) > len(self.crews[idlest]) + 1:
                keeper = self.revoke(self.crews[busiest][-1])
            else:
                return
            self.held[ticket := next(self._tickets)] = keeper
            self.crews[idlest].append(ticket)
            idlest.take(keeper.assignment(ticket), keeper.source)

    def revoke(self, ticket: int) -> Keeper:
        crew = next(crew for crew, tickets in self.crews.items() if ticket in tickets)
        self.crews[crew].remove(ticket)
        crew.drop(ticket)
        return self.held.pop(ticket)

    def strike(self, crew: Member, lost: bool = False) -> None:
        """Its positions go to the head of the queue. Whatever it may still send is ignored."""
        keepers = [self.held.pop(ticket) for ticket in self.crews.pop(crew, ())]
        self.waiting[:0] = keepers
        if lost:
            self.losses.update(own for k, own in enumerate(keepers) if own.own.frames_waiting or not k)
        crew.dismiss()

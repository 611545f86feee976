"""Generates membership and privacy changes from a seed. No I/O and no clock."""

import random

import attrs

from tests.chaos.checker import Room
from tests.chaos.scenario import (
    USERS,
    ClearFault,
    EraseMessage,
    InjectFault,
    PostMessage,
    PostRequest,
    StepGenerator,
    _generate_pause,
    _generate_rooms,
)

AGENT = "agent"
_BURST_SIZES = (5, 20, 40, 70)
"""From 32 events on, signatures are checked in a second process, so recording takes longer."""


@attrs.frozen
class ChangeMembership:
    """`user`, who may be the agent, joins or leaves `room`."""

    room: Room
    user: str
    is_join: bool
    has_notice: bool


@attrs.frozen
class ToggleFlag:
    """Toggles `flag` of `room`: `private` or `archived`."""

    room: Room
    flag: str


@attrs.frozen
class DeleteChannel:
    room: Room


@attrs.frozen
class WaitForDiscovery:
    """Wait until a discovery that started after all earlier changes has completed."""


@attrs.frozen
class WaitForMemberRead:
    """Wait until the agent has just read the member lists, so that a change makes them stale."""

    read_count: int
    """The agent reads a second time, by id, when a channel is missing from the first read."""


@attrs.frozen
class MembershipScenario:
    is_old_relay: bool
    closes_on_removal: bool
    page_max: int
    delays_seconds: tuple[float, float, float]
    """The longest delay of a read, of checking signatures, and of composing an answer."""
    has_short_overlap: bool
    """The agent rereads a second, and not 17 minutes, so a cursor that runs ahead shows."""
    rooms: tuple[Room, ...]
    history: tuple[PostMessage, ...]
    steps: tuple[object, ...]
    mode: str = "embedded"


class _MembershipStepGenerator:
    """Generates random sequences of steps that change channels."""

    def __init__(self, rng, rooms):
        self._rng = rng
        self._generator = StepGenerator(rng, rooms)
        self._rooms = rooms
        self._channels = [room for room in rooms if room.access != "dm"]
        self._members = {room: {AGENT, *room.users} for room in rooms}
        self._topics = {room: [] for room in rooms}
        self._last_changed = rooms[0]

    def generate_posts(self, room, count):
        categories = self._rng.choices(["talk", "decision"], [4, 1], k=count)
        posts = [self._generator.generate_post(category, room) for category in categories]
        self._topics[room] += [post.topic for post in posts]
        return posts

    def generate_sequence(self):
        weights = {
            self._generate_burst: 3,
            self._generate_chat_steps: 8,
            self._toggle_agent: 5,
            self._toggle_agent_twice: 2,
            self._toggle_user: 2,
            self._toggle_flag: 4,
            self._generate_deletion: 1,
            self._generate_interruption: 2,
            self._generate_leak_probes: 0.7,
        }
        [generate] = self._rng.choices(list(weights), list(weights.values()))
        return generate()

    def generate_final_steps(self):
        steps = self._generate_leak_probes()
        left_rooms = [room for room in self._channels if AGENT not in self._members[room]]
        return steps + [self._toggle_membership(room, AGENT) for room in left_rooms]

    def choose_channel(self):
        """Choose a channel, favoring the last one changed, which is the likeliest to race."""
        if self._rng.random() < 0.5:
            self._last_changed = self._rng.choice(self._channels)
        return self._last_changed

    def _generate_burst(self):
        return self.generate_posts(self.choose_channel(), self._rng.choice(_BURST_SIZES))

    def _generate_chat_steps(self):
        generator, rng = self._generator, self._rng
        steps = self.generate_posts(rng.choice(self._rooms), 1)
        for generate in rng.sample(
            [generator.generate_request, generator.generate_edit, generator.generate_erasure], 2
        ):
            step = generate()
            # `!forget` is ignored in the agent's absence, and the checker must know what is erased.
            is_command = isinstance(step, EraseMessage) and step.method == "forget"
            steps.append(attrs.evolve(step, method="delete") if is_command else step)
        return steps

    def _toggle_agent(self):
        room = self.choose_channel()
        return [self._toggle_membership(room, AGENT), *self._generate_recalls(room, [room])]

    def _toggle_agent_twice(self):
        """Toggle the agent's membership twice, the second time while it handles the first."""
        room = self.choose_channel()
        first = [
            self._toggle_membership(room, AGENT),
            *self.generate_posts(room, 1),
            *self._generate_wait(),
        ]
        return [*first, self._toggle_membership(room, AGENT), *self._generate_recalls(room, [room])]

    def _toggle_user(self):
        return [self._toggle_membership(self.choose_channel(), self._rng.choice(USERS))]

    def _toggle_flag(self):
        return [
            ToggleFlag(self.choose_channel(), self._rng.choice(["private", "private", "archived"]))
        ]

    def _generate_deletion(self):
        if (room := self.choose_channel()) == self._rooms[0]:
            return []
        self._channels.remove(room)
        self._last_changed = self._rooms[0]
        final_posts = self.generate_posts(room, self._rng.choice([0, *_BURST_SIZES]))
        return [*self._generate_wait(), *final_posts, DeleteChannel(room)]

    def _generate_interruption(self):
        if self._rng.random() < 0.6:
            return [InjectFault("abort connections")]
        offline_steps = [*self._toggle_agent(), *self._toggle_flag(), *self._generate_chat_steps()]
        return [InjectFault("agent down"), *offline_steps, ClearFault("agent down")]

    def _generate_leak_probes(self):
        """Wait for a discovery, then ask about each channel in two random rooms."""
        steps = [WaitForDiscovery()]
        for source in self._rooms:
            steps += self._generate_recalls(source, self._rng.sample(self._rooms, 2))
        return steps

    def _generate_wait(self):
        rng = self._rng
        return (
            [WaitForMemberRead(rng.randint(1, 2))]
            if rng.random() < 0.6
            else _generate_pause(rng, 0.02)
        )

    def _generate_recalls(self, source, rooms):
        rng, topics = self._rng, self._topics[source]
        return [PostRequest(r, rng.choice(r.users), "recall", rng.choice(topics)) for r in rooms]

    def _toggle_membership(self, room, user):
        self._members[room] ^= {user}
        return ChangeMembership(room, user, user in self._members[room], self._rng.random() < 0.6)


def generate_membership_scenario(seed):
    rng = random.Random(seed)
    rooms = _generate_rooms(rng)
    generator = _MembershipStepGenerator(rng, rooms)
    history = [post for room in rooms for post in generator.generate_posts(room, 3)]
    history += generator.generate_posts(generator.choose_channel(), rng.choice([30, 120, 300]))
    steps = []
    for _ in range(rng.randint(15, 40)):
        steps += [
            *generator.generate_sequence(),
            *_generate_pause(rng, rng.choice([0.01, 0.05, 0.4])),
        ]
    return MembershipScenario(
        is_old_relay=rng.random() < 0.5,
        closes_on_removal=rng.random() < 0.6,
        page_max=rng.choice([10, 50, 1000]),
        delays_seconds=tuple(rng.choices([0, 0.03, 0.15], k=3)),
        has_short_overlap=rng.random() < 0.5,
        rooms=rooms,
        history=tuple(history),
        steps=(*steps, *generator.generate_final_steps()),
    )

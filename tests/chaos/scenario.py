"""Generates a run's messages and faults from a seed. No I/O and no clock."""

import random

import attrs

from tests.chaos.checker import SUFFIX_LENGTH, Room

MODES = ("embedded", "local", "hybrid")
USERS = ("alice", "bob", "carol")
FAILPOINTS = tuple(
    f"{when} the {operation}"
    for operation in (
        "cut",
        "indexing",
        "model call",
        "commit",
        "remote write",
        "answer is stored",
        "reply",
    )
    for when in ("before", "after")
)
_LIST_COMMANDS = ("decisions", "memories", "digest", "topics", "entities")
_TOPIC_COMMANDS = ("recall", "topic", "experts")

ONE_SHOT_FAULTS = (
    "kill an actor",
    "kill the indexer",
    "kill a channel",
    "crash at a point",
    "abort connections",
)
COMMON_FAULTS = (
    "agent down",
    "indexing slow",
    "relay down",
    "relay silent",
    "frames duplicated",
    "replays truncated",
    "reads fail",
    "OK frames lost",
    "quota",
)
SERVICE_FAULTS = ("down", "slow", "failing", "stalling")
SUSTAINED_FAULTS = {
    "embedded": COMMON_FAULTS,
    "local": (*COMMON_FAULTS, "model broken", *(f"node {fault}" for fault in SERVICE_FAULTS)),
    "hybrid": (
        *COMMON_FAULTS,
        "model broken",
        *(f"{service} {fault}" for service in ("node", "silo") for fault in SERVICE_FAULTS),
    ),
}


@attrs.frozen
class PostMessage:
    room: Room
    author: str
    category: str
    topic: str
    marker: str
    is_dropped: bool = False
    """The relay stores the event and drops its live frame."""
    in_same_second: bool = False


@attrs.frozen
class EditMessage:
    topic: str
    marker: str
    is_dropped: bool = False


@attrs.frozen
class EraseMessage:
    topic: str
    method: str
    """`delete` or `forget` by its author, or `moderate` by the channel's owner."""
    is_dropped: bool = False


@attrs.frozen
class PostRequest:
    room: Room
    asker: str
    command: str
    topic: str | None = None
    is_dropped: bool = False


@attrs.frozen
class RewindSubscriptions:
    """Makes the latest slot of each subscription due, even if it has been posted."""


@attrs.frozen
class Pause:
    seconds: float


@attrs.frozen
class InjectFault:
    """Injects a one-shot fault, or starts a sustained one."""

    fault: str
    seed: int = 0
    """Seeds the fault's parameters: the actor, delay or HTTP status."""


@attrs.frozen
class ClearFault:
    fault: str


@attrs.frozen
class Scenario:
    mode: str
    is_old_relay: bool
    rooms: tuple[Room, ...]
    history: tuple[PostMessage | PostRequest, ...]
    """Posted before the agent first starts."""
    steps: tuple[
        PostMessage
        | EditMessage
        | EraseMessage
        | PostRequest
        | RewindSubscriptions
        | Pause
        | InjectFault
        | ClearFault,
        ...,
    ]


class StepGenerator:
    """Generates the steps of a random conversation."""

    def __init__(self, rng, rooms, *, drop_rate=0.0):
        self._rng = rng
        self._rooms = rooms
        self._drop_rate = drop_rate
        self._suffixes = set()
        self._posts = []
        self._live_posts = []
        self._subscribed = set()

    def generate_step(self):
        weights = {
            self.generate_post: 10,
            self.generate_request: 6,
            self.generate_subscription: 2,
            RewindSubscriptions: 2,
            self.generate_edit: 2,
            self.generate_erasure: 2,
        }
        [generate] = self._rng.choices(list(weights), list(weights.values()))
        return generate() if self._live_posts else self.generate_post()

    def generate_post(self, category=None, room=None):
        rng = self._rng
        room = room or rng.choice(self._rooms)
        category = category or rng.choice(["talk"] * 3 + ["decision", "list", "note"])
        words = self._generate_word(), self._generate_word()
        post = PostMessage(
            room, rng.choice(room.users), category, *words, self._should_drop(), rng.random() < 0.15
        )
        self._posts.append(post)
        self._live_posts.append(post)
        return post

    def generate_request(self):
        rng, post = self._rng, self._choose_recent(self._posts)
        room = post.room if rng.random() < 0.6 else rng.choice(self._rooms)
        command = rng.choice([*["recall"] * 5, *_TOPIC_COMMANDS, *_LIST_COMMANDS])
        topic = post.topic if command in _TOPIC_COMMANDS else None
        return PostRequest(room, rng.choice(room.users), command, topic, self._should_drop())

    def generate_subscription(self):
        """A room subscribes to a digest only once, since a repeat would cancel a due slot."""
        rng = self._rng
        room, topic = rng.choice(self._rooms), self._choose_recent(self._posts).topic
        command, topic = ("watch", topic) if room in self._subscribed else ("subscribe", None)
        self._subscribed.add(room)
        return PostRequest(room, rng.choice(room.users), command, topic, self._should_drop())

    def generate_edit(self):
        return EditMessage(
            self._choose_recent(self._live_posts).topic, self._generate_word(), self._should_drop()
        )

    def generate_erasure(self):
        self._live_posts.remove(post := self._choose_recent(self._live_posts))
        methods = ["delete", "forget"] + ["moderate"] * (post.room.access != "dm")
        return EraseMessage(post.topic, self._rng.choice(methods), self._should_drop())

    def _choose_recent(self, posts):
        """Choose from `posts`, favoring the last three, which are the likeliest to race."""
        return self._rng.choice(posts[-3:] if self._rng.random() < 0.6 else posts)

    def _should_drop(self):
        return self._rng.random() < self._drop_rate

    def _generate_word(self):
        while True:
            letters = ["bdgklmnprtvz", "aiou"] * 5 + ["bdgklmnprtvz", "x"]
            word = "".join(map(self._rng.choice, letters))
            if word[-SUFFIX_LENGTH:] not in self._suffixes:
                self._suffixes.add(word[-SUFFIX_LENGTH:])
                return word


def generate_random_scenario(seed):
    """Return a scenario with overlapping faults of every kind, for an in-process agent."""
    rng = random.Random(seed)
    mode, rooms = rng.choice(MODES), _generate_rooms(rng)
    generator = StepGenerator(rng, rooms, drop_rate=rng.choice([0, 0.05, 0.2]))
    history = [
        generator.generate_post(rng.choice(["talk", "decision"])) for _ in range(rng.randrange(4))
    ]
    history.append(PostRequest(rooms[0], USERS[0], "memories"))
    steps, end_indexes = [], {}
    for step_index in range(rng.randint(25, 45)):
        steps += [ClearFault(fault) for fault, end in end_indexes.items() if end == step_index]
        if rng.random() < 0.2:
            steps.append(InjectFault(rng.choice(ONE_SHOT_FAULTS), rng.getrandbits(16)))
        if (
            rng.random() < 0.15
            and end_indexes.get(fault := rng.choice(SUSTAINED_FAULTS[mode]), 0) <= step_index
        ):
            steps.append(InjectFault(fault, rng.getrandbits(16)))
            end_indexes[fault] = step_index + rng.randint(1, 12)
        steps += [generator.generate_step(), *_generate_pause(rng, 0.1)]
    return Scenario(mode, rng.random() < 0.5, rooms, tuple(history), tuple(steps))


def generate_sigkill_scenario(seed, kill_count):
    """Return a scenario that kills the agent `kill_count` times, under load or at startup."""
    rng = random.Random(seed)
    mode, rooms = rng.choice(MODES), _generate_rooms(rng)
    generator = StepGenerator(rng, rooms)

    def generate_steps(count_max):
        indexes = range(rng.randint(1, count_max))
        return [
            step
            for _ in indexes
            for step in (generator.generate_step(), *_generate_pause(rng, 0.04))
        ]

    steps = []
    for _ in range(kill_count):
        if rng.random() < 0.2:
            steps.append(Pause(rng.uniform(0, 1.5)))
        else:
            steps += [InjectFault("wait until it listens"), *generate_steps(12)]
            if rng.random() < 0.2:
                steps += [
                    InjectFault("disk full"),
                    *generate_steps(4),
                    Pause(0.2),
                    ClearFault("disk full"),
                    *generate_steps(3),
                ]
            steps.append(Pause(rng.uniform(0, 0.05)))
        steps += [InjectFault("sigkill"), *generate_steps(3), ClearFault("sigkill")]
    return Scenario(mode, rng.random() < 0.5, rooms, (), tuple(steps))


def _generate_rooms(rng):
    rooms = [Room("general", "open", USERS)]
    for index in range(rng.randint(2, 5)):
        access = rng.choice(["open", "open", "private", "dm"])
        # At least two users: every message in a one-to-one DM is a request.
        users = USERS if access == "open" else tuple(rng.sample(USERS, 2))
        rooms.append(Room(f"{access}-{index}", access, users))
    return tuple(rooms)


def _generate_pause(rng, seconds_max):
    return [Pause(round(rng.uniform(0, seconds_max), 3))] if rng.random() < 0.6 else []

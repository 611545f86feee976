"""Topics, experts and entities on a real journal, with the real models."""

import numpy as np
import pytest

from silobuzz.domain.audience import InChannel
from silobuzz.domain.topics import RuleAction
from silobuzz.journal import erasure
from silobuzz.journal.tables import encodings, meta, model_labels
from silobuzz.nlp.text.periods import Period
from silobuzz.search.topics.aliases import are_variants
from silobuzz.search.topics.clustering import find_clusters
from silobuzz.search.topics.documents import load_documents
from silobuzz.search.topics.mentions import collect_mentions
from silobuzz.search.topics.subjects import extract_subject
from silobuzz.services.topics import editing, listing, presentation
from silobuzz.services.topics.experts import find_experts
from silobuzz.services.topics.grouping import find_members, group_by_topic
from silobuzz.services.topics.lookup import find_topic
from silobuzz.services.topics.status import get_topic_status
from silobuzz.transports.rendering import MarkdownRenderer

OPEN_CHANNELS = frozenset({"eng", "ops"})
NORDVIK = (
    "nordvik asked for a two year contract with a volume discount",
    "we decided to offer nordvik 12% off the contract price",
    "nordvik signed the contract today, and their onboarding starts in March",
)
KAFKA = (
    "the kafka brokers are at 81% disk usage",
    "we decided to cut kafka retention to three days",
)


@pytest.fixture
async def messages(corpus):
    texts = [NORDVIK[0], KAFKA[0], NORDVIK[1], KAFKA[1], NORDVIK[2]]
    added = {t: corpus.add_message(t, author="ana" if t in NORDVIK else "ben") for t in texts}
    await corpus.index_all()
    return added


def add_rule(corpus, action, name, target, channel="eng"):
    def record_rule(db):
        return editing.record_rule(
            db,
            action,
            (name, target),
            rule_id=f"{corpus.now:016x}",
            channel=channel,
            author="olga",
            created_at=corpus.now,
        )

    corpus.now += 1
    return corpus.journal.write_blocking(record_rule)


async def find_texts(corpus, name, channel="eng"):
    await corpus.index_all()
    topic = await find_topic(corpus.service, InChannel(channel), name)
    return [message.memory.text for message in topic.messages] if topic else []


async def group_texts(corpus):
    await corpus.index_all()
    groups = await corpus.journal.read(
        lambda db: group_by_topic(db, listing.select_newest(db, OPEN_CHANNELS), OPEN_CHANNELS)
    )
    return {group.name: tuple(memory.text for memory in group.memories) for group in groups}


async def render_everything(corpus):
    await corpus.index_all()
    service, readers = corpus.service, corpus.readers
    status = await get_topic_status(service, readers, "nordvik")
    answers = [
        presentation.build_status_answer(status, status.display_names.zone),
        presentation.build_expert_answer(await find_experts(service, readers, "nordvik")),
        presentation.build_topic_list_answer(
            await listing.list_active_topics(service, readers, Period(0, corpus.now + 1), 10)
        ),
        presentation.build_entity_answer(await listing.list_entities(service, readers)),
    ]
    return [MarkdownRenderer().render_answer(answer) for answer in answers]


def test_clustering_matches_naive_average_linkage():
    points = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    similarities = -np.linalg.norm(points[:, None] - points, axis=2)
    expected = [[index] for index in range(len(points))]
    while True:
        pairs = [(a, b) for a in expected for b in expected if a < b]
        first, second = max(pairs, key=lambda pair: similarities[np.ix_(*pair)].mean())
        if similarities[np.ix_(first, second)].mean() < -1.5:
            break
        expected = [c for c in expected if c not in (first, second)] + [sorted(first + second)]
    assert find_clusters(similarities, -1.5) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("where are we with Nordvik?", "Nordvik"),
        ("what's the status of the status page", "status page"),
        ("who should i ask about INC-412", "INC-412"),
        ("who knows about this?", ""),
        ("", ""),
    ],
)
def test_subject_is_extracted_from_a_request(text, expected):
    assert extract_subject(text) == expected


def test_variants_are_abbreviations_and_misspellings():
    assert all(are_variants(*p) for p in [("k8s", "kubernetes"), ("postgres", "postgresql")])
    assert not any(are_variants(*p) for p in [("on", "onboarding"), ("trino", "trinoqueued")])


async def test_interleaved_messages_are_grouped_and_named(corpus, messages):
    groups = await group_texts(corpus)
    assert NORDVIK in groups.values()
    assert all(name.split()[0] in text for name, texts in groups.items() for text in texts)


async def test_language_model_label_names_its_group(corpus, messages):
    for text in KAFKA:
        label = "model", messages[text].id, None, "broker storage"
        await corpus.journal.write(model_labels.save_label, *label)
    assert (await group_texts(corpus))["broker storage"] == KAFKA
    assert await find_texts(corpus, "broker storage") == list(KAFKA)


async def test_a_long_title_is_not_the_name_of_an_entity(corpus):
    title = "we read Nordvik Quarterly Business Review Meeting Notes Draft"
    added = [corpus.add_message(text) for text in (title, f"{title} again")]
    await corpus.index_all()
    documents = await corpus.journal.read(load_documents, added)
    names = {mentions.find_full_name() for mentions in collect_mentions(documents, ())}
    assert "Nordvik" in names and not any(" " in name for name in names)


async def test_a_remark_in_another_channel_is_not_the_latest_state(corpus, messages):
    remark = "hi all! excited to be here, I like bikes and I used to work near nordvik"
    corpus.add_message(remark, channel="ops", after_seconds=-3600)
    await corpus.index_all()
    status = await get_topic_status(corpus.service, corpus.readers, "Nordvik")
    assert [item.memory.text for item in status.latest] == [NORDVIK[2]]


async def test_reply_that_omits_the_name_belongs_to_the_topic(corpus, messages):
    root = messages[NORDVIK[2]].event
    reply = corpus.add_message("their onboarding moved to April", thread=root, parent=root)
    other = corpus.add_message("the office wifi password changes on Friday")
    await corpus.index_all()
    arguments = corpus.service.search, "Nordvik", OPEN_CHANNELS, [reply, other]
    members = await corpus.journal.read(find_members, *arguments)
    assert {d.memory.id for d in members.documents} & {reply.id, other.id} == {reply.id}


async def test_status_leads_with_the_latest_statement(corpus, messages):
    corpus.add_message("any news from nordvik?", author="ben")
    corpus.add_message("standup\n- ana: nordvik onboarding\n- ben: kafka\n- cy: out", author="cy")
    await corpus.index_all()
    status = await get_topic_status(corpus.service, corpus.readers, "Nordvik")
    assert status.latest[0].memory.text == NORDVIK[2]
    assert status.owner.user == "ana"
    texts = [item.memory.text for item in status.items]
    assert len(texts) == len(set(texts)) and set(NORDVIK) <= set(texts) - set(KAFKA)


async def test_unknown_name_matches_no_other_topic(corpus, messages):
    corpus.add_message("OPS-977 came back from review")
    for name in ("acme contract", "OPS-412", "?!", "the"):
        assert await find_texts(corpus, name) == [], name
    for name in ("nordvick", "nordvik situation"):
        assert (await find_topic(corpus.service, corpus.readers, name)).name == "nordvik"


async def test_abbreviation_is_an_alias_until_it_is_split(corpus):
    texts = ["postgres 14 goes end of life in November", "the pg upgrade to 17 is on Saturday"]
    for text in texts:
        corpus.add_message(text)
    assert await find_texts(corpus, "postgres") == await find_texts(corpus, "pg") == texts
    add_rule(corpus, RuleAction.SPLIT, "pg", "postgres")
    assert await find_texts(corpus, "postgres") == texts[:1]


async def test_expert_is_who_states_and_not_who_asks(corpus, messages):
    for text in ("how does kafka retention work?", "is kafka down?", "who runs kafka?"):
        corpus.add_message(text, author="cy")
    corpus.add_message("kafka lag is at 5M messages", author="alertbot", by_bot=True)
    await corpus.index_all()
    report = await find_experts(corpus.service, corpus.readers, "kafka")
    assert [expert.user for expert in report.experts] == ["ben"]
    assert {item.memory.text for item in report.items} == set(KAFKA)


async def test_entities_have_types_and_neighbors(corpus, messages):
    await corpus.journal.write(
        lambda db: db.execute("INSERT INTO people (key, name) VALUES ('ana', 'Ana Lima')")
    )
    await corpus.journal.write(meta.bump_version, "people")
    corpus.add_message("OPS-412 tracks the nordvik contract renewal", author="ana")
    await corpus.index_all()
    listed = {e.entity.name: e for e in await listing.list_entities(corpus.service, corpus.readers)}
    assert listed["OPS-412"].entity.type == "identifier"
    assert (listed["Ana Lima"].entity.type, listed["Ana Lima"].entity.aliases) == (
        "person",
        ["Ana"],
    )
    assert listed["nordvik"].entity.type == "organization"
    assert listed["nordvik"].neighbors == ["Ana Lima", "OPS-412"]


async def test_rules_merge_split_and_rename_and_survive_reencoding(corpus, messages):
    add_rule(corpus, RuleAction.MERGE, "kafka", "nordvik")
    add_rule(corpus, RuleAction.RENAME, "nordvik", "Project North")
    for name in ("another encoder", corpus.service.search.encoder_name):
        await corpus.journal.write(encodings.set_encoder_name, name)
    assert await group_texts(corpus) == {"Project North": tuple(messages)}
    assert await find_texts(corpus, "project north") == list(messages)
    add_rule(corpus, RuleAction.SPLIT, "kafka", "project north")
    assert await group_texts(corpus) == {"Project North": NORDVIK, "kafka": KAFKA}
    assert await find_texts(corpus, "nordvik") == list(NORDVIK)


async def test_split_removes_a_part_from_the_topic_that_names_it(corpus, messages):
    add_rule(corpus, RuleAction.SPLIT, "nordvik onboarding", "nordvik")
    assert await find_texts(corpus, "nordvik") == list(NORDVIK[:2])
    assert await find_texts(corpus, "nordvik onboarding") == [NORDVIK[2]]
    assert (await group_texts(corpus))["nordvik onboarding"] == (NORDVIK[2],)


async def test_private_channel_changes_no_name_count_or_order(corpus, messages):
    corpus.now += 1000
    before = [rendered.text for rendered in await render_everything(corpus)]
    for text in ("nordvik will buy Zentara", "we decided that Zentara joins nordvick, see MNA-101"):
        corpus.add_message(text, channel="board", author="olga", after_seconds=0)
    add_rule(corpus, RuleAction.RENAME, "nordvik", "Takeover", channel="board")
    corpus.now -= 1
    assert [rendered.text for rendered in await render_everything(corpus)] == before
    assert await find_texts(corpus, "Zentara") == await find_texts(corpus, "Takeover") == []
    assert NORDVIK[0] in await find_texts(corpus, "Takeover", channel="board")


async def test_answers_quote_the_sources_of_names_and_omit_forgotten_ones(corpus, messages):
    rule = add_rule(corpus, RuleAction.RENAME, "nordvik", "Fjord")
    for rendered in await render_everything(corpus):
        assert "Fjord" in rendered.text and rule.id in {memory.id for memory in rendered.quotes}
    await corpus.journal.write(erasure.forget_person, "olga", corpus.now + 1, corpus.now)
    await corpus.journal.write(erasure.forget_person, "ben", corpus.now + 1, corpus.now)
    for rendered in await render_everything(corpus):
        assert "Fjord" not in rendered.text and "kafka" not in rendered.text


async def test_a_similar_ticket_is_no_part_of_a_ticket_s_topic(corpus):
    own = corpus.add_message("BILL-318 needs a reply from the bank")
    corpus.add_message("BILL-381 needs a reply from the auditor")
    assert await find_texts(corpus, "BILL-318") == [own.text]


async def test_a_topic_omits_the_same_news_about_other_names(corpus):
    own, *_ = (
        corpus.add_message(f"{name} signed the contract for the premium plan this morning")
        for name in ("Nordvik", "Zentrix", "Quorvane", "Baltrum")
    )
    await corpus.index_all()
    topic = await find_topic(corpus.service, corpus.readers, "Nordvik")
    assert [message.memory.id for message in topic.messages] == [own.id]

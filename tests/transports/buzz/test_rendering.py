from silobuzz.domain.answers import (
    Answer,
    BulletList,
    Code,
    Name,
    Paragraph,
    Quotation,
    Section,
    Summary,
    list_cited_memories,
)
from silobuzz.domain.memory import Kind, Memory, ResultItem
from silobuzz.transports.rendering import ANSWER_CHARACTERS_MAX, MarkdownRenderer

render_answer = MarkdownRenderer().render_answer


def build_items(count, text="We ship on the ninth."):
    return [
        ResultItem(
            Memory(
                id=f"{index:016x}",
                kind=Kind.DECISION,
                text=text,
                channel="eng",
                author="a" * 64,
                created_at=1_800_000_000,
            )
        )
        for index in range(count)
    ]


def build_section(heading, items):
    return Section(Paragraph.from_text(heading), items)


def test_only_untrusted_spans_are_escaped():
    answer = Answer.from_text(t"*own* {Quotation('hi @all')} {Name('[x]')} {Code('a`b')}")

    assert render_answer(answer).text == "*own* “hi `@all`” `(x)` `a'b`"


def test_blocks_are_separated_and_empty_sections_are_omitted():
    blocks = [
        Summary("We ship."),
        build_section("Empty:", []),
        BulletList([Paragraph.from_text("first")], Paragraph.from_text("Heading:")),
    ]

    assert render_answer(Answer(blocks)).text == "AI answer: “We ship.”\n\nHeading:\n- first"


def test_truncated_sections_report_the_items_that_fitted():
    items = build_items(80, "word " * 40)
    sections = [build_section("First:", items[:40]), build_section("Second:", items[40:])]

    rendered = render_answer(Answer(sections))

    assert len(rendered.text) <= ANSWER_CHARACTERS_MAX
    assert rendered.has_more
    assert rendered.text.endswith("… and more.")
    assert rendered.text.count("(id ") == len(rendered.items) < len(items)
    assert {items[0], items[40]} <= set(rendered.items)
    assert rendered.quotes == list_cited_memories(rendered.items)


def test_explicit_quotes_include_items_that_did_not_fit():
    items = build_items(80, "word " * 40)
    quotes = list_cited_memories(items)

    assert render_answer(Answer([build_section("All:", items)], quotes=quotes)).quotes == quotes

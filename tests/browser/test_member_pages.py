"""Each member page, as a person uses it."""

import csv
import re

import pytest
from playwright.sync_api import expect

from silobuzz.services.commitments import closed_items
from tests.browser.layout import assert_page_fits
from tests.console.client import issue_link


def follow_link(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def find_message(page, text):
    return page.get_by_role("article").filter(has=page.locator(".message-text", has_text=text))


def test_every_page_fits_a_phone_and_hides_the_private_channel(open_page):
    page = open_page()
    for path in (
        *("ask", "ask?q=term+sheet+for+the+Series+A", "topics", "topics/status?name=Ledgerline"),
        *("decisions", "action-items", "action-items?state=done", "my-data"),
    ):
        assert_page_fits(page, path)
        assert not re.search("Northstar|leadership", page.content()), path
    assert page.goto("overview").status == 404


def test_ask_by_keyboard_then_explain_and_rate(open_page):
    page = open_page()
    expect(page.get_by_label("Question")).to_be_focused()
    page.keyboard.type("where is the team offsite?")
    page.keyboard.press("Enter")

    source = find_message(page, "on Texel")
    expect(source.locator(".transcript")).to_contain_text("Where is the team offsite this year?")
    expect(page).to_have_url(re.compile(r"ask\?q=where"))
    expect(page.get_by_label("Question")).to_be_focused()
    expect(source.get_by_role("link", name="Open in chat")).to_have_attribute(
        "href", re.compile("^buzz://message")
    )
    source.get_by_text("Why it is number 1").press("Enter")
    expect(source.locator("mark", has_text="offsite")).to_be_visible()
    page.get_by_role("button", name="Yes", exact=True).click()
    expect(page.get_by_role("status")).to_have_text("Thanks for your feedback.")

    page.get_by_text("Filters", exact=True).click()
    page.get_by_label("Channel").select_option(label="#eng")
    page.get_by_role("button", name="Ask").click()
    expect(source).to_have_count(0)
    page.go_back()
    expect(source).to_have_count(1)


def test_failed_requests_are_reported(open_page):
    page = open_page()
    follow_link(page, "Decisions")
    page.context.set_offline(True)
    page.get_by_label("Channel").select_option(label="#eng")
    expect(page.get_by_role("alert")).to_contain_text("did not respond")
    page.context.set_offline(False)

    page.get_by_label("Since").fill("2020-02-02")
    page.get_by_label("Until").fill("2020-01-01")
    expect(page.get_by_role("alert")).to_contain_text("is later than")

    page.context.clear_cookies()
    page.get_by_label("Channel").select_option(label="#ops")
    expect(page.get_by_role("heading", level=1)).to_have_text("You are signed out")


def test_topic_list_leads_to_a_status_and_its_related_topics(open_page):
    page = open_page()
    follow_link(page, "Topics")
    page.get_by_role("main").get_by_role("link", name="Harbor Cycles").click()
    for heading in ("Current state", "Timeline", "People", "Related topics"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
    neighbor = page.get_by_role("group", name="Related topics").locator("a").first
    name = neighbor.get_attribute("aria-label")
    neighbor.locator("circle").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name, ignore_case=True)


def test_decisions_are_filtered_and_downloaded(open_page):
    page = open_page()
    follow_link(page, "Decisions")
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("link", name="First page")).to_be_visible()
    page.get_by_label("Channel").select_option(label="#ops")
    expect(page).to_have_url(re.compile("channel="))
    expect(page.get_by_role("article").filter(has_not_text="#ops")).to_have_count(0)

    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert {row["Channel"] for row in rows} == {"#ops"}
    assert len(rows) == page.get_by_role("article").count()


@pytest.mark.parametrize("java_script_enabled", [True, False])
def test_action_item_is_closed_and_reopened(open_page, java_script_enabled):
    page = open_page(java_script_enabled=java_script_enabled)
    follow_link(page, "Action items")
    page.get_by_label("Owner").select_option(label="Priya Nair")
    if not java_script_enabled:
        page.get_by_role("button", name="Apply").click()
    page.wait_for_url(re.compile("person="))
    item = find_message(page, "rollback runbook")

    item.get_by_role("button", name="Mark as done").click()
    expect(page.get_by_role("status")).to_contain_text("Marked as done")
    expect(item).to_have_count(0)
    page.get_by_role("link", name="Done", exact=True).click()
    item.get_by_role("button", name="Reopen").click()
    page.get_by_role("link", name="Open", exact=True).click()
    expect(item).to_have_count(1)


def test_done_list_fills_its_page_from_several_batches(open_page, monkeypatch):
    page = open_page()
    page.goto("action-items?state=done")
    texts = page.locator(".message-text")
    expected = texts.all_inner_texts()
    assert expected

    monkeypatch.setattr(closed_items, "_ITEMS_EXAMINED_MAX", 1)
    page.reload()
    expect(texts).to_have_text(expected)
    expect(page.get_by_role("link", name="Next page")).to_have_count(0)
    expect(page.get_by_role("link", name="First page")).to_have_count(0)


def test_decision_is_replaced_and_kept(open_page):
    page = open_page(as_member=False)
    page.goto("decisions")
    page.get_by_label("Channel").select_option(label="#ops")
    find_message(page, "stay with Veloparcel").get_by_role("link", name="Replace").click()
    page.get_by_label("The newer message").fill("Veloparcel delivers on Saturdays")
    page.get_by_role("button", name="Find").click()
    find_message(page, "15 euros").get_by_role("button", name="This replaces it").click()
    expect(page.locator(".timeline .current")).to_contain_text("15 euros")
    assert_page_fits(page, page.url)

    page.get_by_role("button", name="Keep as current").click()
    expect(page.get_by_role("status")).to_contain_text("still current")
    expect(page.get_by_text("15 euros")).to_have_count(0)


def test_member_controls_their_data_and_chat_text_stays_text(open_page, server):
    workspace, eng = server.demo.workspace, server.demo.channels["eng"]
    markup = "<img src=x onerror=alert(1)> <b>bold</b>"

    async def add_member():
        person = workspace.relay.create_user("<i>Noor</i>")
        workspace.relay.add_member(eng, person.public)
        dm = workspace.create_dm(person)
        await workspace.wait_until_listening()
        for text in (markup, "my locker is number 52"):
            workspace.post_message(person, eng, text)
        await workspace.ask_agent(person, dm, "!subscribe daily")
        await workspace.wait_until_idle()
        return await issue_link(workspace, person, dm)

    page = open_page(link=server.run(add_member))
    follow_link(page, "My data")
    expect(page.get_by_text(markup)).to_be_visible()
    expect(page.locator("main img, b, i")).to_have_count(0)

    page.get_by_role("button", name="End").click()
    expect(page.get_by_text("You have none.")).to_be_visible()
    locker = find_message(page, "locker")
    locker.get_by_text("Forget", exact=True).click()
    locker.get_by_role("button", name="Yes, forget").click()
    expect(page.get_by_role("status")).to_contain_text("Forgotten")
    expect(locker).to_have_count(0)

    page.get_by_role("button", name="Opt out").click()
    expect(page.get_by_text("Opted out", exact=True)).to_be_visible()
    page.get_by_text("Forget me", exact=True).click()
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Yes, forget me").click()
    expect(page.get_by_text("Nothing is remembered from you")).to_be_visible()
    page.get_by_role("button", name="Sign out everywhere").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("You are signed out")

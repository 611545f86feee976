"""Each of the operator's pages, as a person uses it."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from silobuzz.console.registry import OPERATOR_PAGES
from silobuzz.transports.buzz.keys import Keys, encode_npub
from tests.browser.layout import assert_page_fits
from tests.console.operator_workspace import MARKUP, add_dead_letter, add_proposal


@pytest.fixture
def page(open_page):
    return open_page(as_member=False)


def follow_links(page, name, tab=None):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    if tab:
        page.get_by_role("navigation", name=name).get_by_role("link", name=tab).click()


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def find_entry(page, text):
    return page.get_by_role("listitem").filter(has_text=text)


def get_channel_id(server, name):
    channels = server.demo.workspace.relay.channels
    return next(id_ for id_, channel in channels.items() if channel.name == name)


def test_every_page_fits_a_phone(page):
    for entry in OPERATOR_PAGES:
        if entry.method == "GET":
            assert_page_fits(page, entry.path.removeprefix("/"))


def test_overview_shows_activity_and_readers(page):
    follow_links(page, "Overview")
    page.get_by_role("link", name="90 days").click()
    chart = page.get_by_role("img", name="Messages on each of the last 90 days")
    expect(chart.locator("rect").first).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="#eng")).to_contain_text("Everyone in bucket")
    expect(page.get_by_role("row").filter(has_text="#leadership")).to_contain_text("Only")


def test_proposals_are_approved_and_rejected(page, server):
    workspace, channel = server.demo.workspace, get_channel_id(server, "eng")
    for text in ("The okapi cluster has two nodes.", f"Paste {MARKUP} here."):
        server.run(add_proposal, workspace, channel, text)
    follow_links(page, "Review")
    click_button(find_entry(page, "okapi"), "Approve")
    expect(page.get_by_role("status")).to_contain_text("Approved")
    find_entry(page, MARKUP).get_by_text("Reject", exact=True).click()
    click_button(page, "Yes, reject")
    expect(page.get_by_role("status")).to_have_text("Rejected and erased.")
    expect(find_entry(page, MARKUP)).to_have_count(0)


def test_replacements_feedback_and_topics_are_reviewed(page):
    follow_links(page, "Review", "Replacements")
    first = page.locator(".replacement").first
    old_id = first.locator("[name=old]").first.get_attribute("value")
    click_button(first, "Confirm")
    expect(page.get_by_role("status")).to_contain_text("Confirmed")
    expect(page.locator(f"[name=old][value='{old_id}']")).to_have_count(0)

    follow_links(page, "Review", "Feedback")
    expect(find_entry(page, "Declined").first).to_be_visible()

    follow_links(page, "Review", "Merges")
    expect(page.locator(".suggestion, .empty-state").first).to_be_visible()

    follow_links(page, "Review", "Topics")
    page.get_by_label("Topic", exact=True).fill("k8s")
    page.get_by_label("Target").fill("Kubernetes")
    page.keyboard.press("Enter")
    click_button(find_entry(page, "k8s merged into Kubernetes"), "Undo")
    expect(page.get_by_role("status")).to_have_text("The edit is undone.")


@pytest.mark.parametrize("java_script_enabled", [True, False])
def test_grant_is_created_used_and_revoked(open_page, java_script_enabled):
    page = open_page(as_member=False, java_script_enabled=java_script_enabled)
    follow_links(page, "Access")
    page.get_by_label("Name").fill("release-bot")
    page.get_by_label("Expires").fill("soon")
    page.get_by_label("#eng").check()
    click_button(page, "Create grant")
    expect(page.get_by_role("alert")).to_contain_text("expiry is not understood")
    page.get_by_label("Expires").fill("30d")
    click_button(page, "Create grant")
    expect(find_entry(page, "release-bot")).to_contain_text("Only #eng")
    headers = {"Authorization": f"Bearer {page.locator('#token').inner_text()}"}
    assert page.request.post("/v1/scope", headers=headers).ok

    follow_links(page, "Access", "Usage")
    expect(page.get_by_role("row").filter(has_text="token release-bot").first).to_be_visible()
    follow_links(page, "Access", "Audit log")
    page.get_by_label("Caller").fill("release-bot")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr").filter(has_not_text="release-bot")).to_have_count(0)
    expect(page.get_by_role("row").filter(has_text="get_scope").first).to_be_visible()

    follow_links(page, "Access")
    find_entry(page, "release-bot").get_by_text("Revoke", exact=True).click()
    click_button(page, "Yes, revoke")
    expect(page.get_by_role("status")).to_have_text("Revoked release-bot.")
    assert page.request.post("/v1/scope", headers=headers).status == 401


def test_key_is_denied_and_removed(page):
    npub = encode_npub(Keys.generate().public)
    follow_links(page, "Access", "Deny list")
    for text, role in (("bob", "alert"), (npub, "status")):
        page.get_by_label("Public key").fill(text)
        click_button(page, "Deny")
        expect(page.get_by_role(role)).to_be_visible()
    click_button(find_entry(page, npub), "Remove")
    expect(page.get_by_role("status")).to_have_text("The key is no longer denied.")


def test_health_shows_a_restart_live_and_runs_the_checks(page, server):
    async def restart_indexer():
        server.demo.workspace.tree.root.kill_child("Indexer")

    follow_links(page, "Health")
    restart_count = page.get_by_role("row").filter(has_text="Indexer").get_by_role("cell").first
    expect(restart_count).to_have_text("0")
    server.run(restart_indexer)
    expect(restart_count).to_have_text("1")

    follow_links(page, "Health", "Checks")
    click_button(page, "Run checks")
    expect(find_entry(page, "The key is admitted")).to_contain_text("OK")
    expect(find_entry(page, "It is sound")).to_contain_text("OK")


def test_dead_letter_is_retried_and_memory_is_downloaded(page, server):
    channel = get_channel_id(server, "eng")
    server.run(add_dead_letter, server.demo.workspace, channel, "The tapir cluster is green.")
    follow_links(page, "Health", "Dead letters")
    click_button(find_entry(page, "ValueError"), "Retry")
    expect(page.get_by_role("heading", name="No dead letters")).to_be_visible()

    follow_links(page, "Health", "Export")
    with page.expect_download() as export:
        click_button(page, "Download export")
    assert zipfile.is_zipfile(export.value.path())
    with page.expect_download() as backup:
        click_button(page, "Download backup")
    assert backup.value.path().read_bytes().startswith(b"SQLite format 3")


def test_view_as_narrows_the_member_pages(page):
    question = "ask?q=term+sheet+for+the+Series+A"
    follow_links(page, "View as")
    page.get_by_role("combobox").select_option(label="#eng")
    click_button(page, "View as this channel")
    expect(page.get_by_role("region", name="hidden from it")).to_contain_text("#leadership")
    page.goto(question)
    expect(page.get_by_text(re.compile("^Viewing as #eng"))).to_be_visible()
    assert "Northstar" not in page.content()

    follow_links(page, "View as")
    click_button(page, "Stop viewing as")
    expect(page.get_by_role("status")).to_have_text("You see everything again.")
    page.goto(question)
    assert "Northstar" in page.content()

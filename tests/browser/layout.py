"""Viewports, and the checks that apply to every page."""

from playwright.sync_api import expect

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 720}


def assert_page_fits(page, path):
    """Load `path`, which must have one main heading, and must not scroll sideways on a phone."""
    assert page.goto(path).ok, path
    expect(page.get_by_role("heading", level=1)).to_have_count(1)
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], path

"""Every page, in the order of the navigation."""

from silobuzz.console.operator_pages import access, downloads, health, overview, review, view_as
from silobuzz.console.page import Page
from silobuzz.console.pages import ask, lists, memories, my_data, sessions, topics

MEMBER_PAGES: tuple[Page, ...] = (
    *ask.PAGES,
    *topics.PAGES,
    *lists.PAGES,
    *memories.PAGES,
    *my_data.PAGES,
    *sessions.PAGES,
)

OPERATOR_PAGES: tuple[Page, ...] = (
    *overview.PAGES,
    *review.PAGES,
    *access.PAGES,
    *health.PAGES,
    *downloads.PAGES,
    *view_as.PAGES,
)

import pytest

from tests.search.conftest import Corpus


@pytest.fixture
def corpus(journal):
    return Corpus(journal)

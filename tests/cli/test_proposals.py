import pytest

from silobuzz.domain.audience import get_bucket_channel
from silobuzz.domain.memory import Kind
from silobuzz.journal.database import Journal
from silobuzz.services.lifecycle import review
from tests.shell import Shell

CLAIM = "The vault is on floor three"


def add_proposal(directory, bucket="default"):
    submission = review.build_submission(
        review.OPERATOR, Kind.FACT, CLAIM, get_bucket_channel(bucket), 1
    )
    with Journal(directory / ".silo/journal.db") as journal:
        return journal.write_blocking(review.add_proposal, submission)


@pytest.mark.parametrize("spelling", ["{}", "`{}`", "(id {})", "ID: {}", "“{}”", "**{}**", "{}!"])
async def test_an_id_names_a_proposal_however_it_may_name_a_memory(tmp_path, spelling):
    shell, short = Shell.for_directory(tmp_path), add_proposal(tmp_path).id[:8]
    assert "not the id" in await shell.get_error("approve", spelling.format(short[:7]))
    assert await shell.get_output("approve", spelling.format(short)) == f"Approved {short}.\n"
    assert await shell.get_output("forget", spelling.format(short)) == f"Forgotten (id {short}).\n"


async def test_a_proposal_can_be_reviewed_after_its_bucket_has_left_the_settings(tmp_path):
    shell, proposal = Shell.for_directory(tmp_path), add_proposal(tmp_path, "sales")
    assert [entry["id"] for entry in await shell.get_json("pending")] == [proposal.id]
    await shell.get_output("approve", proposal.id)
    assert await shell.recall_texts("vault") == [CLAIM]

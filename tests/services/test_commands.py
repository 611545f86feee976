import pytest

from silobuzz.nlp.intent.commands import Command, CommandName, parse_command
from silobuzz.services.commands.dispatch import has_required_arguments
from silobuzz.services.commands.registry import COMMANDS


def test_every_parsed_name_has_a_declaration():
    assert set(COMMANDS) == set(CommandName)


@pytest.mark.parametrize("declaration", COMMANDS.values(), ids=list(COMMANDS))
def test_usage_line_parses_as_a_complete_command(declaration):
    command = parse_command(declaration.usage)

    assert command.name is declaration.name
    assert has_required_arguments(command)


@pytest.mark.parametrize(
    ("name", "argument", "expected"),
    [
        (CommandName.DIGEST, "", True),
        (CommandName.FORGET, "", False),
        (CommandName.REPLACE, "0123abcd", False),
        (CommandName.REPLACE, "0123abcd 4567abcd", True),
    ],
)
def test_syntax_determines_the_required_arguments(name, argument, expected):
    assert has_required_arguments(Command(name, argument)) is expected

"""The handler of `!console`."""

from silobuzz.common.network import is_loopback
from silobuzz.domain.answers import Answer, Code, Paragraph
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import console_credentials
from silobuzz.nlp.intent.commands import Command
from silobuzz.services.commands.context import ChatContext
from silobuzz.services.commands.errors import CommandDeclined


def require_person_in_own_dm(context: ChatContext, _command: Command) -> str:
    """Return the console's origin, if only the caller will read the reply."""
    request = context.request
    channel = context.audience.channels[request.channel]
    if request.by_bot:
        raise CommandDeclined("The console is for people: no bot or workflow.")
    if not (channel.is_one_to_one and request.asker in channel.roles):
        raise CommandDeclined(
            t"The link is personal, so say {Code('!console')} in a one-to-one DM with me."
        )
    if not (origin := console_credentials.get_origin(context.db)):
        raise CommandDeclined(
            t"I have no console. The operator turns it on with {Code('SILOBUZZ_LISTEN')}."
        )
    return origin


def issue_console_link(context: ChatContext, origin: str) -> Answer:
    request = context.request
    if replies.is_answered(context.db, request.id):
        raise CommandDeclined("I have sent that link already.")
    link = console_credentials.issue_link(
        context.db, origin, context.now, request.asker, request.channel
    )
    minutes = console_credentials.LINK_LIFETIME_SECONDS // 60
    paragraphs = [
        Paragraph.from_text(
            f"This link signs you in to the console, once, within {minutes} minutes:"
        ),
        Paragraph.from_text(link),
    ]
    if is_loopback(origin):
        paragraphs.append(
            Paragraph.from_text(
                "It opens only on the machine that I run on, until the operator sets ",
                t"{Code('SILOBUZZ_PUBLIC_URL')}.",
            )
        )
    return Answer(paragraphs)

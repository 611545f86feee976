"""The declaration of every command, in the order of `!help`."""

from collections.abc import Mapping
from typing import Any

from silobuzz.domain.answers import Answer, BulletList, Code, Paragraph
from silobuzz.nlp.intent.commands import CommandName
from silobuzz.services.commands import (
    authorization,
    catchup,
    channel_status,
    commitments,
    console,
    mutations,
    paging,
    queries,
    subscriptions,
    time_zone,
    topics,
)
from silobuzz.services.commands.context import QueryContext
from silobuzz.services.commands.declaration import Mutation, Query


async def show_help(context: QueryContext, _argument: str) -> Answer:
    example = Code(f"@{context.services.agent_handle} what did we decide about the launch?")
    heading = Paragraph.from_text(t"I remember what is said here. Ask me, as in {example} Or:")
    items = [Paragraph.from_text(t"{Code(c.usage)}: {c.help}") for c in COMMANDS.values()]
    return Answer([BulletList(items, heading)])


def _index_by_name(
    *declarations: Query[Any] | Mutation[Any],
) -> Mapping[CommandName, Query[Any] | Mutation[Any]]:
    return {declaration.name: declaration for declaration in declarations}


COMMANDS = _index_by_name(
    Query(
        CommandName.RECALL,
        syntax="<words>",
        help="search memory",
        permission=authorization.allow_anyone,
        handler=queries.recall_memories,
    ),
    Query(
        CommandName.REMEMBER,
        syntax="<text>",
        help="keep a note word for word",
        permission=authorization.allow_anyone,
        handler=queries.confirm_note,
    ),
    Query(
        CommandName.MEMORIES,
        syntax="",
        help="the latest memories of this channel",
        permission=authorization.allow_anyone,
        handler=queries.list_memories,
    ),
    Query(
        CommandName.DIGEST,
        syntax="[#channel …] [period]",
        help="what happened, by topic",
        permission=authorization.allow_anyone,
        handler=catchup.show_digest,
    ),
    Query(
        CommandName.SUMMARIZE,
        syntax="[id]",
        help="this thread, or that of a message, outcome first",
        permission=authorization.allow_anyone,
        handler=catchup.show_summary,
    ),
    Mutation(
        CommandName.SUBSCRIBE,
        syntax="<daily|weekly> [weekday] [at 9:00] [#channel …]",
        help="post a digest here",
        permission=authorization.allow_anyone,
        handler=subscriptions.start_digest,
    ),
    Mutation(
        CommandName.WATCH,
        syntax="<topic>",
        help="post its changes here",
        permission=authorization.allow_anyone,
        handler=subscriptions.start_watch,
    ),
    Query(
        CommandName.SUBSCRIPTIONS,
        syntax="",
        help="the digests and watches that are posted here",
        permission=authorization.allow_anyone,
        handler=subscriptions.list_subscriptions,
    ),
    Mutation(
        CommandName.UNSUBSCRIBE,
        syntax="[id|daily|weekly]",
        help="end one, or all of yours here",
        permission=authorization.allow_anyone,
        handler=subscriptions.end_subscriptions,
    ),
    Mutation(
        CommandName.UNWATCH,
        syntax="[topic]",
        help="end a watch",
        permission=authorization.allow_anyone,
        handler=subscriptions.end_watch,
    ),
    Query(
        CommandName.TOPIC,
        syntax="<name>",
        help="where a customer, project or system stands",
        permission=authorization.allow_anyone,
        handler=topics.show_topic,
    ),
    Query(
        CommandName.TOPICS,
        syntax="[period]",
        help="the active topics",
        permission=authorization.allow_anyone,
        handler=topics.list_topics,
    ),
    Query(
        CommandName.EXPERTS,
        syntax="<name>",
        help="who knows about something",
        permission=authorization.allow_anyone,
        handler=topics.show_experts,
    ),
    Query(
        CommandName.ENTITIES,
        syntax="",
        help="the people, customers and systems talked about",
        permission=authorization.allow_anyone,
        handler=topics.list_entities,
    ),
    Mutation(
        CommandName.TOPICS_MERGE,
        syntax="<name> into <name>",
        help="make two topics one (admin)",
        permission=topics.require_topic_admin,
        handler=topics.edit_topics,
    ),
    Mutation(
        CommandName.TOPICS_SPLIT,
        syntax="<name> from <name>",
        help="keep two topics apart (admin)",
        permission=topics.require_topic_admin,
        handler=topics.edit_topics,
    ),
    Mutation(
        CommandName.TOPICS_RENAME,
        syntax="<name> to <name>",
        help="rename a topic (admin)",
        permission=topics.require_topic_admin,
        handler=topics.edit_topics,
    ),
    Query(
        CommandName.DECISIONS,
        syntax="[period]",
        help="what was decided",
        permission=authorization.allow_anyone,
        handler=queries.list_decisions,
    ),
    Query(
        CommandName.TODOS,
        syntax="[mine|person] [#channel]",
        help="open action items, overdue ones first",
        permission=authorization.allow_anyone,
        handler=commitments.list_action_items,
    ),
    Query(
        CommandName.BLOCKED,
        syntax="[mine|person] [#channel]",
        help="what is blocked",
        permission=authorization.allow_anyone,
        handler=commitments.list_blockers,
    ),
    Mutation(
        CommandName.DONE,
        syntax="<id>",
        help="close an action item or a blocker",
        permission=authorization.require_reader,
        handler=commitments.close_item,
    ),
    Mutation(
        CommandName.REOPEN,
        syntax="<id>",
        help="reopen one",
        permission=authorization.require_reader,
        handler=commitments.reopen_item,
    ),
    Query(
        CommandName.HISTORY,
        syntax="<id>",
        help="what a memory replaced, and what replaced it",
        permission=authorization.allow_anyone,
        handler=queries.show_history,
    ),
    Mutation(
        CommandName.REPLACE,
        syntax="<old id> <new id>",
        help="mark a memory as replaced (author or admin)",
        permission=authorization.require_author_or_admin_of_first,
        handler=mutations.replace_memory,
    ),
    Mutation(
        CommandName.KEEP,
        syntax="<id>",
        help="mark a memory as still current (author or admin)",
        permission=authorization.require_author_or_admin,
        handler=mutations.keep_memory,
    ),
    Mutation(
        CommandName.FORGET_ME,
        syntax="",
        help="erase everything that you have said",
        permission=authorization.allow_anyone,
        handler=mutations.forget_caller,
    ),
    Mutation(
        CommandName.FORGET,
        syntax="<id>",
        help="erase a memory (author or admin)",
        permission=authorization.require_author_or_admin,
        handler=mutations.forget_memory,
        resolve_argument=queries.resolve_remote_id,
    ),
    Query(
        CommandName.PENDING,
        syntax="[id]",
        help="what other agents propose to remember",
        permission=authorization.allow_anyone,
        handler=queries.list_proposals,
    ),
    Mutation(
        CommandName.APPROVE,
        syntax="<id>",
        help="make a memory of a proposal",
        permission=authorization.require_other_reviewer,
        handler=mutations.approve_proposal,
    ),
    Mutation(
        CommandName.REJECT,
        syntax="<id>",
        help="erase a proposal",
        permission=authorization.require_proposer_or_reviewer,
        handler=mutations.reject_proposal,
    ),
    Mutation(
        CommandName.TIMEZONE,
        syntax="[zone|reset]",
        help="show or set the time zone of your dates",
        permission=authorization.allow_anyone,
        handler=time_zone.set_time_zone,
    ),
    Mutation(
        CommandName.OPTOUT,
        syntax="",
        help="stop remembering what you say",
        permission=authorization.allow_anyone,
        handler=mutations.start_opt_out,
    ),
    Mutation(
        CommandName.OPTIN,
        syntax="",
        help="start again",
        permission=authorization.allow_anyone,
        handler=mutations.end_opt_out,
    ),
    Mutation(
        CommandName.CONSOLE,
        syntax="",
        help="a link to the web console (in a one-to-one DM)",
        permission=console.require_person_in_own_dm,
        handler=console.issue_console_link,
    ),
    Query(
        CommandName.STATUS,
        syntax="",
        help="how this channel's memory is doing, and who can see it",
        permission=authorization.allow_anyone,
        handler=channel_status.show_status,
    ),
    Query(
        CommandName.MORE,
        syntax="",
        help="the next page of a list",
        permission=authorization.allow_anyone,
        handler=paging.report_last_page,
    ),
    Query(
        CommandName.HELP,
        syntax="",
        help="this list",
        permission=authorization.allow_anyone,
        handler=show_help,
    ),
)

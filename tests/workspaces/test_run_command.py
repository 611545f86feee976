"""The real command, with a Buzz and a Slack workspace."""

import signal

import attrs

from silobuzz.testing.slack.workspace import open_slack_workspace
from tests.shell import Shell
from tests.waiting import wait_for_result, wait_until
from tests.workspaces.deployment import open_deployment


async def test_buzz_answers_while_slack_rejects_a_token_which_is_then_corrected(tmp_path):
    shell = Shell({})
    async with (
        open_deployment(tmp_path, "north") as deployment,
        open_slack_workspace(tmp_path / "acme") as acme,
    ):
        north, deployment.workspaces["acme"] = deployment.workspaces["north"], acme
        north_channel, acme_channel = north.create_channel("eng"), acme.create_channel("eng")
        token = acme.settings.pop("SLACK_BOT_TOKEN")
        (tmp_path / ".env").write_text("ACME__SLACK_BOT_TOKEN=xoxb-revoked\n")
        acme.slack.faults = attrs.evolve(acme.slack.faults, http_status=503)
        async with deployment.run_subprocess() as process:
            await north.wait_until_listening()
            await wait_until(lambda: "Down, and retried" in (tmp_path / "agent.log").read_text())
            assert "HTTP 503" in (tmp_path / "agent.log").read_text()
            acme.slack.faults = attrs.evolve(acme.slack.faults, http_status=None)
            await north.ask_agent(north.alice, north_channel, "!remember the offsite is in Lisbon")
            status = await wait_for_result(
                lambda: shell.get_json("status"),
                lambda status: "SLACK_BOT_TOKEN" in (status["workspaces"][1]["failure"] or ""),
                every_seconds=0.3,
            )
            assert [w["state"] for w in status["workspaces"]] == ["running", "failed"]
            assert "xoxb-revoked" not in (tmp_path / "agent.log").read_text()

            (tmp_path / ".env").write_text(f"ACME__SLACK_BOT_TOKEN={token}\n")
            await acme.wait_until_listening(60)
            await acme.ask_agent(acme.alice, acme_channel, "!remember the offsite is in Oslo")
            answer = await acme.ask_agent(acme.bob, acme_channel, "!recall offsite")
            assert "Oslo" in answer and "Lisbon" not in answer
            answer = await north.ask_agent(north.bob, north_channel, "!recall offsite")
            assert "Lisbon" in answer and "Oslo" not in answer

            doctor = await shell.get_json("doctor")
            assert [report["workspace"] for report in doctor["workspaces"]] == ["north", "acme"]
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0

import trio

from silobuzz.transports.buzz.throttle import Throttle


async def test_optional_writes_leave_most_of_the_quota_to_replies(autojump_clock):
    throttle, write_count = Throttle(), 0
    while throttle.has_write_capacity:
        with throttle.track_write():
            write_count += 1
    assert write_count == 15
    await trio.sleep(61)
    assert throttle.has_write_capacity
    throttle.record_write_refusal(10)
    await trio.sleep(30)
    assert not throttle.has_write_capacity

import asyncio

import pytest

from tests.loops import on_loop
from wattif_kube.retry import Backoff, poll, poll_blocking, retry, retry_blocking

AT_ONCE = Backoff.fixed(0)


def in_turn(*outcomes):
    """A function that raises or returns each of the outcomes in turn."""
    left = list(outcomes)

    def call():
        if isinstance(outcome := left.pop(0), Exception):
            raise outcome
        return outcome

    return call


def on_a_loop(function):
    return lambda call, *args, **options: asyncio.run(
        function(lambda: asyncio.to_thread(call), *args, **options)
    )


either_retry = pytest.mark.parametrize("retry", [on_a_loop(retry), retry_blocking], ids=["async", "blocking"])
either_poll = pytest.mark.parametrize("poll", [on_a_loop(poll), poll_blocking], ids=["async", "blocking"])


def test_pauses_double_up_to_the_longest():
    backoff = Backoff(0.25, 3, jitter=False)
    assert [backoff.seconds_after(n) for n in (1, 2, 3, 4, 5, 10**6)] == [0.25, 0.5, 1, 2, 3, 3]


def test_jitter_shortens_a_pause_by_up_to_half():
    pauses = {Backoff(1, 8).seconds_after(3) for _ in range(100)}
    assert len(pauses) > 1
    assert 2 <= min(pauses) <= max(pauses) <= 4


@either_retry
def test_a_call_is_repeated_until_it_returns(retry):
    errors, seen = [OSError("a"), OSError("b")], []
    assert retry(in_turn(*errors, "done"), AT_ONCE, on=OSError, before_retry=seen.append) == "done"
    assert seen == errors


@either_retry
@pytest.mark.parametrize("error", [ValueError("again"), OSError("final")])
def test_other_errors_are_raised_at_once(retry, error):
    with pytest.raises(type(error)):
        retry(in_turn(error, "done"), AT_ONCE, on=OSError, when=lambda error: str(error) == "again")


@either_retry
def test_no_attempt_starts_after_the_time_limit(retry):
    with pytest.raises(OSError, match="first"):
        retry(in_turn(OSError("first"), "done"), Backoff.fixed(3600), on=OSError, within_seconds=60)


@either_poll
def test_polling_gives_the_first_true_answer_or_the_last_false_one(poll):
    assert poll(in_turn(None, [], "yes"), AT_ONCE) == "yes"
    assert poll(in_turn([], "late"), AT_ONCE, within_seconds=0) == []
    with pytest.raises(OSError, match="broken"):
        poll(in_turn(OSError("broken"), "yes"), AT_ONCE)


@on_loop
async def test_cancellation_is_never_retried():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(retry(asyncio.Event().wait, AT_ONCE, on=Exception), 0.01)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(poll(asyncio.Event().wait, AT_ONCE), 0.01)

import asyncio

from wattif_kube import ApiError
from wattif_operator.work_queue import WorkQueue


def run(scenario, concurrency=4, may_write=lambda: True):
    async def main():
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            await scenario(WorkQueue(tasks, concurrency, may_write))

    asyncio.run(main())


def write(landed, value, *errors, started=None, finish=None):
    """Fails with each of `errors` in turn, and then lands."""
    pending = list(errors)

    async def attempt():
        if started is not None:
            started.set()
            await finish.wait()
        if pending:
            raise pending.pop(0)
        landed.append(value)

    return attempt


def refused(status, reason=""):
    return ApiError("PATCH /", status, "no", reason)


def test_a_write_is_tried_until_it_lands():
    landed = []

    async def scenario(work_queue):
        await work_queue.submit("a", write(landed, 1, refused(0), refused(403), refused(409))).wait()

    run(scenario)
    assert landed == [1]


def test_a_write_to_an_object_that_is_gone_is_not_tried_again():
    landed = []

    async def scenario(work_queue):
        await work_queue.submit("a", write(landed, 1, refused(404, "NotFound"))).wait()

    run(scenario)
    assert landed == []


def test_the_newest_write_replaces_those_that_wait_or_fail_and_answers_for_them():
    landed = []

    async def scenario(work_queue):
        started, finish = asyncio.Event(), asyncio.Event()
        first = work_queue.submit("a", write(landed, 1, refused(500), started=started, finish=finish))
        await started.wait()
        work_queue.submit("a", write(landed, 2))
        work_queue.submit("a", write(landed, 3))
        finish.set()
        await first.wait()
        assert landed == [3]

    run(scenario)


def test_a_write_that_keeps_failing_holds_up_no_other_and_can_be_dropped():
    landed = []

    async def scenario(work_queue):
        work_queue.submit("stuck", write(landed, 0, *[refused(403)] * 1000))
        await work_queue.submit("next", write(landed, 1)).wait()
        work_queue.drop("stuck")
        await work_queue.idle()
        assert len(work_queue) == 0

    run(scenario, concurrency=1)
    assert landed == [1]


def test_nothing_is_written_without_the_lease():
    landed, answers = [], [False, True]

    def may_write():
        assert landed == []
        return answers.pop(0)

    async def scenario(work_queue):
        await work_queue.submit("a", write(landed, 1)).wait()

    run(scenario, may_write=may_write)
    assert (landed, answers) == ([1], [])

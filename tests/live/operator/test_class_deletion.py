"""A class that is found gone comes back only if its deletion may have been ours."""

import pytest

from tests.live.kube.relay import relayed_client
from tests.loops import on_loop
from wattif_kube import ApiError
from wattif_operator.priority_classes.recreation import ClassRecreator


async def recreate(rig, name, before_the_delete):
    """Tries as the operator's work_queue does, and gives the class's value after that."""
    rig.apply_class(name, 9)
    async with relayed_client(rig) as (client, relay):
        request = client.request

        async def interrupted(method, *arguments, **options):
            if method == "DELETE":
                before_the_delete(relay)
            return await request(method, *arguments, **options)

        client.request = interrupted
        classes = ClassRecreator(client, "default")
        with pytest.raises(ApiError):
            await classes.set_value(name, 5, 9)
        await classes.set_value(name, 5, 9)
    return (rig.api.get("PriorityClass", name) or {}).get("value")


@on_loop
async def test_a_class_comes_back_when_the_answer_to_its_deletion_is_lost(rig):
    assert await recreate(rig, "lost", lambda relay: relay.lose_next_answer()) == 5


@on_loop
async def test_a_class_that_its_owner_deletes_meanwhile_stays_deleted(rig):
    assert await recreate(rig, "removed", lambda _: rig.api.delete("PriorityClass", "removed")) is None

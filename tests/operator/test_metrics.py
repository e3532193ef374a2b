from prometheus_client import generate_latest

from tests.runtime.admission.world import World, queue
from wattif.api.queue import Queue
from wattif_operator.metrics.registry import OperatorMetrics


def scraped(metrics):
    return generate_latest(metrics.registry).decode()


def test_a_deleted_queue_leaves_no_series():
    world, metrics = World(queue("kept"), queue("gone")), OperatorMetrics()
    for name in ("kept", "gone"):
        metrics.admitted(name, 3)
        metrics.evicted(name, "Reclaimed")
    metrics.evicted("", "Preempted")
    metrics.show(world.admission.queue_reports(world.now), [], world.now)
    assert 'queue="gone"' in scraped(metrics)

    world.remove(Queue, "gone")
    metrics.show(world.admission.queue_reports(world.now), [], world.now)
    value = metrics.registry.get_sample_value
    assert 'queue="gone"' not in scraped(metrics)
    assert value("wattif_group_wait_seconds_count", {"queue": "kept"}) == 1
    assert value("wattif_evictions_total", {"queue": "kept", "reason": "Reclaimed"}) == 1
    assert value("wattif_evictions_total", {"queue": "", "reason": "Preempted"}) == 1


def test_a_deleted_class_leaves_no_series():
    metrics = OperatorMetrics()
    for name in ("kept", "gone"):
        metrics.recreated(name, 0.005)
    metrics.keep_classes({"kept"})
    assert 'priority_class="kept"' in scraped(metrics)
    assert 'priority_class="gone"' not in scraped(metrics)

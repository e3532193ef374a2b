"""The leader's kopf controllers, one module for each resource: Queue, PodGroup and PriorityClass.

Each compares two things, and writes the difference through a work queue:

- what an object is. kopf's handlers, `on_changed` and `on_deleted`, are the only source of that;
- what it should be. Admission decides that, and the leader passes it on after a cycle.

A change on either side reconciles the object. Nothing is written to an object that kopf has not reported.

All handlers are `kopf.on.event`, the one kind for which kopf stores nothing on the object. Its timers,
daemons and delete handlers add a finalizer, which would block a user's deletion while the operator is
down. Its create and update handlers keep their progress in annotations. A handler must return None, or
kopf patches the result into the status. kopf never retries an event handler, so the work queues retry.
"""

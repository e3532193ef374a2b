"""Who may evict whom: by priority, or to reclaim what a queue deserves."""

from wattif.admission.account import Account
from wattif.admission.circles import is_circling
from wattif.admission.group import Group, total_requests
from wattif.admission.line import Bucket
from wattif.api.resources import Amounts


def outranks(bucket: Bucket, account: Account, priority: int, now: float) -> bool:
    """Both with and without penalties, or a recovering queue would evict its own groups."""
    return (
        bucket.priority > priority
        and bucket.account.lowered(bucket.priority, now) > account.lowered(priority, now)
        and not is_circling(bucket.head)
    )


def deserves(account: Account, requests: Amounts, change: Amounts) -> bool:
    """Whether the queue deserves something in `requests`, and is within that once its use has changed.

    One rule says both who may reclaim and who is safe from it, so two queues never evict each other in turn.
    """
    named = False
    for name, limit in account.queue.deserved.items():
        if requests.get(name):
            if account.committed(name) + change.get(name, 0) > limit:
                return False
            named = True
    return named


def entitled(bucket: Bucket, against: Account | None = None) -> bool:
    """Whether the queue, or an ancestor that it doesn't share with `against`, deserves the room."""
    requests = bucket.demand.requests
    for each in bucket.account.chain:
        if (against is None or each not in against.chain) and deserves(each, requests, requests):
            return True
    return False


def may_displace(bucket: Bucket, holder: Group, now: float) -> bool:
    """Whether the bucket's groups could evict `holder` as soon as it started."""
    requests = total_requests(holder.batch)
    change = {} if holder.hold and holder.hold.claim else requests
    apart = (each for each in holder.account.chain if each not in bucket.account.chain)
    borrows = not any(deserves(each, requests, change) for each in apart)
    if outranks(bucket, holder.account, holder.priority, now):
        return borrows or entitled(bucket, holder.account)
    return borrows and entitled(bucket, holder.account)

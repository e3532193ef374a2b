"""Notices when kopf has stopped reporting a resource, so that it can be restarted.

kopf reads API discovery once, as it starts. If a CRD is not listed at that moment, as just after an API
server restarts, kopf runs on and never watches it. No Queue or PodGroup would then get a status.
"""

import asyncio
from collections.abc import Callable, Set

from wattif.errors import WattifError

PATIENCE_SECONDS = 60.0
"""Longer than kopf takes to replace a silent watch by itself."""


async def fail_when_stalled(unreported: Callable[[], Set[str]]) -> None:
    """Raises if admission has known an object for `PATIENCE_SECONDS` and kopf has still not reported it."""
    while True:
        earlier = unreported()
        await asyncio.sleep(PATIENCE_SECONDS)
        if overdue := earlier & unreported():
            raise WattifError(f"it has not reported {len(overdue)} objects in {PATIENCE_SECONDS:g} s")

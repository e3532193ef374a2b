"""`wattif release`: undoes what the operator did to a cluster, before an uninstall."""

from typing import Annotated

import typer

from wattif_cli import options
from wattif_cli.flags import parse_seconds


def command(
    kubeconfig: options.Kubeconfig = None,
    namespace: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The operator's namespace. Without it: that of its webhook."),
    ] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="When to give up.")] = "5m",
) -> None:
    """Remove wattif's webhook and scheduling gates, and restore lowered PriorityClasses.

    A running operator stops acting until it is restarted. Queues keep their usage.
    """
    import asyncio

    from wattif_operator.release import release

    released = asyncio.run(release(kubeconfig, namespace, parse_seconds("--timeout", timeout)))
    print("removed the webhook" if released.webhooks else "no webhook was registered")
    for name, value in released.classes.items():
        print(f"restored the PriorityClass {name} to {value}")
    print(f"let {len(released.pods)} waiting pod{'' if len(released.pods) == 1 else 's'} go")

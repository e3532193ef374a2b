"""Runs the real Helm against the sandbox, with the user's own Helm settings and caches kept out of it."""

import json
from collections.abc import Sequence
from pathlib import Path

from wattif.errors import WattifError
from wattif_kube import Manifest
from wattif_sandbox.control_plane import ControlPlane
from wattif_sandbox.host import NAMESPACE

RELEASE = "wattif"

_PACKAGED = Path(__file__).parent / "chart"
CHART = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "charts" / "wattif"
"""In the wheel, or else in the checkout."""

# No Node has this label, so the default scheduler leaves wattif's pods for the sandbox to bind.
_OFF_THE_NODES = {"nodeSelector": {"sandbox.wattif.dev/host": "true"}}


class HelmError(WattifError):
    """Helm failed. The message is its own."""


class Helm:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def install(
        self, flags: Sequence[str] = (), chart: Path = CHART, values: Sequence[Manifest] = ()
    ) -> None:
        """Installs the release, or upgrades it. `flags` are Helm's, such as `--set`.

        Each of `values` is passed as a values file, so a later one wins over an earlier one.
        """
        files = []
        for number, document in enumerate([*values, _OFF_THE_NODES]):
            files.append(self._plane.dir / f"values-{number}.json")
            files[-1].write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
        flags = [*flags, *(f"--values={path}" for path in files)]
        self.run("upgrade", "--install", "--create-namespace", RELEASE, str(chart), *flags)

    def run(self, *arguments: str) -> str:
        plane = self._plane
        env = {f"HELM_{kind}_HOME": str(plane.dir / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
        env |= {
            f"HELM_KUBE{setting}": "" for setting in ("APISERVER", "CONTEXT", "TOKEN", "CAFILE", "ASUSER")
        }
        env |= {"KUBECACHEDIR": str(plane.dir / "cache"), "HELM_DRIVER": "secret"}
        where = [f"--kubeconfig={plane.kubeconfig}", f"--namespace={NAMESPACE}", "--qps=500"]
        (plane.processes.logs / "helm.log").unlink(missing_ok=True)
        helm = plane.processes.start("helm", [plane.programs["helm"], *arguments, *where], env)
        if helm.wait():
            raise HelmError(f"helm {arguments[0]} failed: {helm.output().strip()}")
        return helm.output()

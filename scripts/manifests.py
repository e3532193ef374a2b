"""Generates manifests/ from the chart, and copies the operator's CRDs to both. Run by `make manifests`."""

import subprocess
from pathlib import Path

from wattif_sandbox.host import NAMESPACE
from wattif_sandbox.programs import KUBERNETES_VERSION, find_programs

ROOT = Path(__file__).parents[1]

_HEAD = f"""\
# Generated from charts/wattif by `make manifests`, for Kubernetes {KUBERNETES_VERSION}. Don't edit.
apiVersion: v1
kind: Namespace
metadata:
  name: {NAMESPACE}
  labels:
    pod-security.kubernetes.io/enforce: restricted
"""


def generated_files(helm: Path) -> dict[Path, str]:
    command = [helm, "template", "wattif", ROOT / "charts" / "wattif", "--no-hooks"]
    flags = [f"--namespace={NAMESPACE}", f"--kube-version={KUBERNETES_VERSION}"]
    rendered = subprocess.run([*command, *flags], check=True, stdout=subprocess.PIPE, text=True).stdout
    # Versions of Helm differ in their blank lines.
    lines = [
        line
        for line in rendered.splitlines(keepends=True)
        if line.strip() and not line.startswith("# Source")
    ]
    files = {ROOT / "manifests" / "wattif.yaml": _HEAD + "".join(lines)}
    for crd in (ROOT / "operator" / "wattif_operator" / "install" / "crds").glob("*.yaml"):
        for folder in ("manifests", "charts/wattif"):
            files[ROOT / folder / "crds" / crd.name] = crd.read_text()
    return files


if __name__ == "__main__":
    for path, text in generated_files(find_programs()["helm"]).items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

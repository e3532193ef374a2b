"""The environment variables, labels and annotations that the source names.

This finds a key that was dropped or respelt. What each key does is tested beside the code that reads it.
"""

import ast
import re
import tomllib
from functools import cache

_VARIABLE = re.compile(r"KUBECONFIG|(KUBERNETES|KUBEBUILDER|XDG|WATTIF)_[A-Z_]+")
_KEY = re.compile(
    r"energy-score|pipeline/runid|"
    r"(wattif\.dev|scheduling\.volcano\.sh|scheduling\.(x-)?k8s\.io|kueue\.x-k8s\.io|workflows\.argoproj\.io"
    r"|cluster-autoscaler\.kubernetes\.io)/(?!v\d)[\w.-]+"
)


@cache
def _strings_in_source(root):
    wheel = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    return {
        node.value
        for package in wheel["packages"]
        for path in (root / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def environment_variables(root, _inputs):
    return filter(_VARIABLE.fullmatch, _strings_in_source(root))


def labels_and_annotations(root, _inputs):
    return filter(_KEY.fullmatch, _strings_in_source(root))

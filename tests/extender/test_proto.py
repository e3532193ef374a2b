from pathlib import Path

from grpc_tools import protoc

import wattif_extender


def test_the_generated_code_is_current(tmp_path):
    """The command to regenerate it is at the top of extender.proto."""
    root = Path(wattif_extender.__file__).parents[1]
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "pyi", "grpc_python")]
    assert (
        protoc.main(["protoc", f"-I{root}", *outputs, str(root / "wattif_extender/proto/extender.proto")])
        == 0
    )
    generated = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.py*")]
    assert len(generated) == 3
    assert [path for path in generated if (tmp_path / path).read_text() != (root / path).read_text()] == []

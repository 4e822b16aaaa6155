import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = [
    pytest.param(source, id=page.name)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for source in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
]


@pytest.mark.parametrize("source", EXAMPLES)
def test_a_program_of_the_manual_succeeds(source, output_of, tmp_path, monkeypatch):
    saved = tmp_path / "blockyard/hpc.yaml"
    saved.parent.mkdir()
    saved.write_text("here:\n  provider: { type: local, cores_per_node: 4, oversubscribe: true }\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert output_of(source)

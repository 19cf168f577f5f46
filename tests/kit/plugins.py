"""Installs the package that docs/extending.md shows, as pip would leave it."""

import re
import tomllib
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
MODULES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", PAGE, re.DOTALL))
EVERY_PART = {"loss": "spectral", "backbone": "tiny_vit", "sampler": "halves", "augment": "blackout"}


def find_block(language):
    (block,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return block


def install_examples(site, monkeypatch):
    """Child processes that are given `sys.path` find the package too."""
    record = site / "mine-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
    lines = []
    for group, points in tomllib.loads(find_block("toml"))["project"]["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    for module, code in MODULES.items():
        (site / f"{module}.py").write_text(code)
    (site / "arrow.yaml").write_text(find_block("yaml"))
    monkeypatch.syspath_prepend(site)

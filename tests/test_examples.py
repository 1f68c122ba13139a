import re
from pathlib import Path

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.ipynb")))
def test_the_notebook_runs_and_shows_a_result(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = nbclient.execute(nbformat.read(ROOT / f"examples/{name}.ipynb", 4), cwd=tmp_path)
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    assert any(
        "<img" in data.get("text/html", "") and "Volume (mL)" in data["text/html"] for data in shown
    )


def test_the_links_of_the_manual_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            if anchor:
                heading = "(?im)^#+ " + anchor.replace("-", ",?[ -]") + "$"
                assert re.search(heading, target.read_text("utf-8").replace("'", "")), (
                    page,
                    anchor,
                )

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

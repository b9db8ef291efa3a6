"""The examples of the public names that need a viewer."""

from public_names import VIEWER_NAMES, link_demo, run_examples


def test_examples_run(viewer, tmp_path, demo_folder, samples_folder, monkeypatch):
    """They share one viewer, which takes longer to open than they take to run."""
    monkeypatch.chdir(link_demo(tmp_path, demo_folder, samples_folder))
    assert "show" in VIEWER_NAMES
    for name in VIEWER_NAMES:
        run_examples(name)
        viewer.layers.clear()

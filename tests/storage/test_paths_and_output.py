import pytest

from tensorwright.core.errors import FormatError, RequestError
from tensorwright.storage.output import Outputs
from tensorwright.storage.paths import side_file


@pytest.mark.parametrize("name", ["../secret", "a/../../secret", "link", "{root}/secret"])
def test_side_files_outside_the_folder_are_refused(tmp_path, name):
    (tmp_path / "model").mkdir()
    (tmp_path / "secret").touch()
    (tmp_path / "model/link").symlink_to("../secret")
    with pytest.raises(FormatError, match="outside its folder"):
        side_file(tmp_path / "model/model.onnx", name.format(root=tmp_path))


def test_links_of_a_hub_cache_are_followed(tmp_path):
    snapshot = tmp_path / "snapshots/abc"
    snapshot.mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    (tmp_path / "blobs/1").write_text("weights")
    (snapshot / "shard").symlink_to("../../blobs/1")
    assert side_file(snapshot / "index.json", "shard").read_text() == "weights"


def test_a_failed_job_leaves_the_old_output_and_nothing_else(tmp_path):
    (out := tmp_path / "out").write_text("old")
    with pytest.raises(ZeroDivisionError), Outputs(force=True) as outputs:
        outputs.stage(out).write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_force_is_needed_and_never_reaches_an_input(tmp_path):
    (source := tmp_path / "in").touch()
    (alias := tmp_path / "alias").hardlink_to(source)
    with pytest.raises(RequestError, match="--force"):
        Outputs().check(alias)
    with pytest.raises(RequestError, match="never changed"):
        Outputs([source], force=True).check(alias)

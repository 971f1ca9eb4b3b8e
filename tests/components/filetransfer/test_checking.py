import pytest

from sidings.api import DescriptorError


@pytest.mark.parametrize("setting", ["folder", "backup_directory"])
@pytest.mark.parametrize("url", ["sftp://lyon:hunter2@127.0.0.1/in", "S3://bucket/in", "file:///srv/in"])
def test_a_url_is_not_a_folder(inbox, setting, url):
    with pytest.raises(DescriptorError, match="not a URL") as refusal:
        inbox.watch(**{setting: url})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("port", "setting"), [("consumes", "folder"), ("provides", "folder"), ("provides", "write-directory")]
)
def test_a_folder_that_is_not_there_gives_a_notice(node, tmp_path, port, setting):
    def notices():
        return node.deploy_services(
            f"""<{port} interface-name="s:queue" service-name="{"s:queue" if port == "consumes" else "my:A"}"
            endpoint-name="q"><filetransfer:{setting}>{tmp_path}/drop</filetransfer:{setting}></{port}>"""
        )

    [notice] = notices()
    assert f"line 2: notice: there is no folder {tmp_path}/drop" in notice
    (tmp_path / "drop").mkdir()
    assert notices() == []

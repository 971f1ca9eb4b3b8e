import pytest

from sidings.api import DescriptorError


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"folder": "sfpt://lyon:hunter2@127.0.0.1/in"}, 'no kind of folder sfpt://. Did you mean "sftp"'),
        ({"folder": "file:///srv/in"}, "names no server"),
        ({"folder": "sftp://lyon:12/hunter2@127.0.0.1/in"}, "%2F"),
        ({"folder": "sftp://lyon:hunter2/@127.0.0.1/in"}, "%2F"),
        ({"folder": "sftp://lyon@127.0.0.1/in"}, "a private-key or a password"),
        ({"folder": "smb://lyon:hunter2@127.0.0.1"}, "needs a user and a share"),
        ({"folder": "s3://key:hunter2@127.0.0.1:9000/in"}, "set endpoint-url"),
        ({"backup_directory": "sftp://lyon:hunter2@127.0.0.1/in"}, "only on the server of folder"),
        ({"folder": "ftp://127.0.0.1/in", "backup_directory": "ftp://127.0.0.1/in/"}, "would be taken again"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(inbox, settings, complaint):
    with pytest.raises(DescriptorError, match=complaint) as refusal:
        inbox.watch(**settings)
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

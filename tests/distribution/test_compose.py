"""The compose file spells out what the broker lets each shop do, which must stay what the link needs."""

import json
import re
import shutil
import subprocess

from servers import ROOT
from sidings.link.names import OWN_USER, permissions

COMPOSE = (ROOT / "distribution/compose.yaml").read_text()


def test_each_shop_has_the_rights_that_site_add_gives():
    definitions = json.loads(re.search(r"^ +\{\n.*?^ +\}$", COMPOSE, re.M | re.S)[0].replace("$$", "$"))
    granted = {each["user"]: each for each in definitions["permissions"]}
    shops = re.search(r"SIDINGS_EXPECTED_SITES: (.+)", COMPOSE)[1].split(",")

    for user in (OWN_USER + shop for shop in shops):
        assert granted[user] == {"vhost": "shops", "user": user, **permissions(user)}


def test_the_script_makes_each_secret_privately_and_keeps_the_passwords(tmp_path):
    script = shutil.copy(ROOT / "distribution/make-secrets.sh", tmp_path)
    subprocess.run([script], check=True)
    first = (tmp_path / ".env").read_text()
    subprocess.run([script], check=True)
    assert (tmp_path / ".env").read_text() == first

    passwords = dict(line.split("=") for line in first.split())
    made = {name: (tmp_path / file).read_text() for name, file in re.findall(r"([\w-]+): \{file: (\S+)\}", COMPOSE)}
    assert set(re.findall(r"/run/secrets/([\w-]+)", COMPOSE)) == made.keys()
    for user, variable in re.findall(r'"name": "([\w.]+)", "password": "\$\{(\w+)', COMPOSE):
        assert (
            made.pop(f"{user.removeprefix(OWN_USER)}-link") == f"amqp://{user}:{passwords[variable]}@rabbitmq/shops\n"
        )
    assert f":{made.pop('database-password').strip()}@" in made.pop("database-url")
    assert made == {}
    assert [(tmp_path / name).stat().st_mode & 0o077 for name in (".env", "secrets")] == [0, 0]

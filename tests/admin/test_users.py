"""Users and roles, through the admin port."""

import json

import pytest
import requests

from processes import Site
from sidings.admin.operations import operations
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.store.database import StoreDown
from sidings.testing import Harness
from sidings.web.site import serve_admin

PAGES = {f"{name}_page" for name in ("failed", "files", "trace", "groups", "sites", "audit")}
LOOKING = {"status", "endpoints", "components", "versions", "files", "trace", "failed", "show", "outcomes", "audit"}
OF_VIEWERS = LOOKING | PAGES | {"sign_in_code", "administer", "schema", "find", "replays"}
OF_OPERATORS = OF_VIEWERS | {"compare", "retry", "replay", "discard", "discard_waiting", "pause"}


def add(node, name, role):
    return f"Bearer {node.ask('user_add', name=name, role=role)['token']}"


def post(url, authorization, **arguments):
    return requests.post(url, json=arguments, headers={"Authorization": authorization})


def sign_in(url, authorization):
    return f"Session {post(f'{url}/session', authorization).json()['key']}"


@pytest.mark.parametrize("role", ["metrics", "viewer", "operator", "admin"])
def test_a_role_may_run_only_its_operations(node, role):
    url, token = serve_admin(node.admin), add(node, role, role)
    # The unknown argument stops an operation that is allowed from running.
    statuses = {name: post(f"{url}/api/{name}", token, unknown=1).status_code for name in operations()}
    allowed = {"metrics": set(), "viewer": OF_VIEWERS, "operator": OF_OPERATORS, "admin": set(operations())}[role]
    assert statuses == {name: 400 if name in allowed else 403 for name in operations()}

    assert requests.get(f"{url}/metrics", headers={"Authorization": token}).status_code == 200
    assert post(f"{url}/session", token).status_code == (403 if role == "metrics" else 200)
    assert post(f"{url}/api/attachments", token).status_code == (200 if role in ("operator", "admin") else 403)
    of_components = {"groups": allowed, "close_group": "retry" in allowed, "start_afresh": role == "admin"}
    for name, is_allowed in of_components.items():
        assert post(f"{url}/api/administer", token, operation=name).status_code == (200 if is_allowed else 403)


def test_a_link_signs_in_the_user_who_asked_for_it(node):
    url, token = serve_admin(node.admin), add(node, "vic", "viewer")
    session = sign_in(url, f"Bearer {post(f'{url}/api/sign_in_code', token).json()['code']}")
    assert post(f"{url}/api/status", session).json()["user"] == {"name": "vic", "role": "viewer"}
    refusal = post(f"{url}/api/discard", session, all=True)
    assert refusal.json()["error"] == "vic has the role viewer, and discard needs the role operator."


def test_a_removal_ends_tokens_sessions_and_links_on_every_node(tmp_path, postgresql):
    with Harness(tmp_path / "a", store=postgresql.url) as one, Harness(tmp_path / "b", store=postgresql.url) as other:
        url, token = serve_admin(other.admin), add(one, "ana", "operator")
        session, code = sign_in(url, token), post(f"{url}/api/sign_in_code", token).json()["code"]
        assert post(f"{url}/api/status", session).status_code == 200
        assert token[7:] not in str(postgresql.run("SELECT * FROM sidings_users, sidings_audit"))
        one.ask("user_remove", name="ana")
        add(one, "ana", "admin")
        assert [post(f"{url}/api/status", each).status_code for each in (token, session)] == [401, 401]
        assert post(f"{url}/session", f"Bearer {code}").status_code == 401


def test_a_scraper_still_gets_metrics_while_the_store_is_down(node, monkeypatch):
    url, known, removed = serve_admin(node.admin), add(node, "known", "metrics"), add(node, "removed", "metrics")

    def scrape(token):
        return requests.get(f"{url}/metrics", headers={"Authorization": token})

    def down():
        raise StoreDown("The store is not available.")

    assert [scrape(each).status_code for each in (known, removed)] == [200, 200]
    node.ask("user_remove", name="removed")
    assert scrape(removed).status_code == 401
    monkeypatch.setattr(node.node.store.database, "connect", down)
    assert "sidings_store_down 1" in scrape(known).text
    assert [scrape(removed).status_code, post(f"{url}/api/status", known).status_code] == [503, 503]


def test_names_cannot_be_taken_for_each_other(node):
    add(node, "Zoe\u0308", "viewer")
    for name in ("zoe", "Zoë", "Admin.Token"):
        with pytest.raises(Refused, match="is taken"):
            add(node, name, "admin")
    for name in ("", "hot deploy", "ana\n", "-a", "a\u202eb", "a" * 65):
        with pytest.raises(WrongUsage, match="will not do as a name"):
            add(node, name, "admin")
    with pytest.raises(WrongUsage, match="no user"):
        node.ask("user_remove", name="zed")
    assert [(each["name"], each["role"]) for each in node.ask("users")] == [("Zoë", "viewer")]


def test_the_commands_work_on_a_stopped_node(site):
    [token] = site.run("user", "add", "vic", "--role", "viewer").stdout.splitlines()
    as_vic = Site(site.folder, SIDINGS_TOKEN=token)
    assert "vic has the role viewer" in as_vic.run("user", "remove", "vic", status=1).stderr
    [entry] = json.loads(as_vic.run("audit", "--json").stdout)
    assert (entry["user"], entry["action"], entry["about"]) == ("admin.token", "user_add", "vic")
    site.run("user", "remove", "vic")
    assert "its user was removed" in as_vic.run("status", status=1).stderr

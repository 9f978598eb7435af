"""Signing in through a real LDAP server."""

import asyncio
import time

import pytest
import trustme

from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings
from batonflow.services.access.accounts import on_server_start
from batonflow.services.access.group_roles import parse_rule
from batonflow.services.access.passwords import encode_password
from batonflow.transport.directories import open_directories
from tests.support.callers import Caller, logged_in, new_user, with_token, within
from tests.support.confirmations import next_round, user_named
from tests.support.servers import HOST, free_port
from tests.support.slapd import BASE, MANAGER, PASSWORD, Slapd
from tests.support.stacks import cluster_only, embedded_only

RULES = ("Batch Ops=operator", "payments=author:payments", f"CN=admins, {BASE}=admin", "east=author@east")
ANN, OPS = f"cn=Ann Lee,{BASE}", f"cn=batch ops,{BASE}"


@pytest.fixture
def slapd():
    with Slapd() as server:
        server.add_group("batch ops", server.add_person("Ann Lee", uid="ann.lee"))
        yield server


@pytest.fixture
async def site(stack, slapd):
    await stack.restart(**slapd.settings, group_roles=RULES)
    return stack


async def refusal(site, name, password=PASSWORD, status=401):
    return (await Caller(site).post("login", {"name": name, "password": password}, status=status))["detail"]


async def test_a_first_sign_in_makes_a_user_with_the_roles_of_its_groups(site, slapd):
    slapd.add("payments", "posixGroup", gidNumber="7", memberUid="ann.lee")
    me = await (await logged_in(site, "Ann.Lee", PASSWORD)).get("me")
    assert (me["name"], me["role"], me["has_password"]) == ("ann.lee", "operator", False)
    user = await user_named(site, "ann.lee")
    assert (user["source"], user["display_name"], user["groups"]) == ("ldap", "Ann Lee", ["batch ops", "payments"])
    assert user["grants"] == [{"role": "author", "project": "payments"}]
    assert (await site.get("audit", action="log_in"))["items"][0]["user"] == "ann.lee"


@embedded_only
async def test_active_directorys_names_nested_groups_and_account_flags(site, slapd):
    names = {"sAMAccountName": "WLi", "userPrincipalName": "wei.li@bank.example", "objectGUID": b"\0*()\\\xff" * 2}
    wei = slapd.add_person("Li, Wei (伟)", **names, userAccountControl="512", accountExpires=str(2**63 - 1))
    night_shift = slapd.add_group("night shift", wei, f"cn=admins,{BASE}")  # each of the two is in the other
    slapd.add_group("admins", night_shift)
    slapd.add("abroad", "referral", ref=f"ldap://{HOST}:{free_port()}/")
    for typed in ("wli", "BANK\\wli", "Wei.Li@bank.example"):
        browser = await logged_in(site, typed, PASSWORD)
        assert [(await browser.get("me"))[key] for key in ("name", "role")] == ["wli", "admin"]
    await next_round(site)
    await browser.get("me")

    slapd.set(wei, userAccountControl="514")
    await refusal(site, "wli")
    slapd.set(wei, userAccountControl="512", accountExpires=str((int(time.time()) + 11_644_473_600) * 10**7))
    await refusal(site, "wli")
    await next_round(site)
    await browser.get("me", status=401)


@embedded_only
async def test_an_empty_password_or_a_name_with_filter_characters_lets_no_one_in(site, slapd):
    wrong = await refusal(site, "ann.lee", "wrong")
    for password in ("", " ", "\0", "*"):
        assert await refusal(site, "ann.lee", password) == wrong
    for name in (
        "*",
        "ann*",
        "ann.lee)(uid=*",
        "*)(|(cn=*",
        "ann\\2elee",
        "ann.lee\0",
        "",
        "BANK\\",
        "{name}",
        "nobody",
    ):
        assert await refusal(site, name) == wrong
    slapd.add_person("Another Ann", uid="ann.lee")
    assert await refusal(site, "ann.lee") == wrong


@embedded_only
async def test_all_spellings_of_a_name_share_one_limit_of_guesses(site):
    for number in range(10):
        await refusal(site, f"domain{number}\\{'ANN' if number % 2 else 'ａnn'}.lee", "a guess")
    await refusal(site, "ann.lee", status=429)


@embedded_only
async def test_groups_choose_the_tenant_and_someone_in_none_is_refused(site, slapd):
    bo = slapd.add_person("Bo", uid="bo")
    slapd.add_group("admins", bo, under=OPS)  # the rule names another group of that name
    slapd.set(OPS, member=[ANN])
    assert "none of your groups" in await refusal(site, "bo", status=403)
    slapd.add_group("east", bo, ANN)
    assert "no tenant named 'east'" in await refusal(site, "bo", status=403)
    await site.put("tenants/east", {})
    seen = [await (await logged_in(site, name, PASSWORD)).get("me") for name in ("bo", "ann.lee")]
    assert [(me["tenant"], me["role"]) for me in seen] == [("east", "author"), ("default", "operator")]
    await site.put("users/bo", {"enabled": False}, headers=within("east"))
    assert "disabled" in await refusal(site, "bo")


@embedded_only
async def test_a_name_in_the_directory_never_takes_over_another_user(site, slapd):
    local = await new_user(site, "Root", "admin")
    slapd.add_group("admins", *(slapd.add_person(name, uid=name) for name in ("Root", "admin", "token:x")))
    await refusal(site, "Root")
    for name in ("root", "BANK\\Root", "admin"):
        assert "belongs to another user" in await refusal(site, name, status=403)
    assert "cannot be a user's name" in await refusal(site, "token:x", status=403)
    assert (await local.get("me"))["has_password"]

    await logged_in(site, "ann.lee", PASSWORD)
    slapd.delete(ANN)
    slapd.add_person("Ann Lee", uid="ann.lee")  # someone else, with another entryUUID
    await refusal(site, "ann.lee", status=403)
    await site.call("DELETE", "users/ann.lee")
    await logged_in(site, "ann.lee", PASSWORD)


@embedded_only
async def test_a_user_of_the_directory_gets_no_local_password_or_role(site):
    ann = await logged_in(site, "ann.lee", PASSWORD)
    for change in ({"password": "a local password"}, {"role": "admin"}, {"groups": ["admins"]}):
        await site.put("users/ann.lee", change, status=409)
    await ann.post("me/password", {"current": PASSWORD, "new": "a local password"}, status=422)
    encoded = {"userName": "ann.lee", "password": encode_password("ann.lee", "")}
    assert (await Caller(site).post("/api/sys/login/encoded", encoded))["code"] != 200
    assert "setup?token=" in await on_server_start(site.server.app, site.url)


async def test_changes_in_the_directory_reach_sessions_and_tokens(site, slapd):
    ann = await logged_in(site, "ann.lee", PASSWORD)
    token = await with_token(ann)
    admins = slapd.add_group("admins", ANN)
    slapd.set(ANN, uid="ann.wu")
    await next_round(site)
    assert (await ann.get("me"))["role"] == "admin"
    assert (await (await logged_in(site, "ann.wu", PASSWORD)).get("me"))["name"] == "ann.lee"

    for group in (admins, OPS):
        slapd.set(group, member=[MANAGER])
    await next_round(site)
    await token.get("me", status=401)
    slapd.set(OPS, member=[ANN])
    again = await logged_in(site, "ann.wu", PASSWORD)
    await ann.get("me", status=401)
    await token.get("me")

    slapd.delete(ANN)
    await next_round(site)
    await asyncio.gather(again.get("me", status=401), token.get("me", status=401))
    assert (await site.get("tokens"))["items"] == []
    entry = (await site.get("audit", action="follow_directory"))["items"][0]
    assert "user ann.lee: removed or disabled in the directory" in entry["changes"]


@embedded_only
async def test_while_the_directory_is_down_its_users_lapse_and_a_local_admin_gets_in(site, slapd):
    ann = await logged_in(site, "ann.lee", PASSWORD)
    token = await with_token(ann)
    slapd.stop()
    await site.restart(**slapd.settings, group_roles=RULES)
    assert "cannot be reached" in await refusal(site, "ann.lee", status=503)
    await (await new_user(site, "root", "admin")).get("users")
    await next_round(site, minutes=14)
    await ann.get("me")
    await next_round(site, minutes=1)
    await asyncio.gather(ann.get("me", status=401), token.get("me", status=401))
    slapd.start()
    await next_round(site, minutes=1)
    await asyncio.gather(ann.get("me"), token.get("me"))


@embedded_only
async def test_a_server_that_is_frozen_or_gone_is_passed_over(stack, slapd, monkeypatch):
    monkeypatch.setattr("batonflow.transport.directories.ldap.TIMEOUT_SECONDS", 1)
    with Slapd() as frozen:
        frozen.pause()
        urls = (f"ldaps://{HOST}:{free_port()}", frozen.url, frozen.starttls_url, slapd.starttls_url)
        await stack.restart(**slapd.settings | {"ldap_urls": urls}, group_roles=RULES)
        await logged_in(stack, "ann.lee", PASSWORD)


@embedded_only
async def test_a_wrong_certificate_or_setting_admits_no_one_and_removes_no_one(site, slapd, tmp_path):
    await with_token(await logged_in(site, "ann.lee", PASSWORD))
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    for wrong in (
        {"ldap_ca": other},
        {"ldap_ca": None, "ldap_urls": (slapd.starttls_url,)},
        {"ldap_urls": (slapd.misnamed_url,)},
        {"ldap_bind_password": "wrong"},
        {"ldap_base": "dc=elsewhere"},
    ):
        await site.restart(**slapd.settings | wrong, group_roles=RULES)
        await refusal(site, "ann.lee", status=503)
        await next_round(site)
    assert len((await site.get("tokens"))["items"]) == 1


@embedded_only
async def test_four_eyes_holds_no_word_of_the_directory_and_outlasts_its_rounds(site, slapd):
    one, other = [await new_user(site, name, "admin") for name in ("one", "other")]
    await one.put("tenants/default", {"four_eyes": True})
    ann = await logged_in(site, "ann.lee", PASSWORD)
    slapd.add_group("admins", ANN)
    await next_round(site)
    assert (await ann.get("me"))["role"] == "admin"
    change = (await one.call("DELETE", "users/ann.lee", status=202, reason="she has left"))["change"]
    await next_round(site)
    await other.post(f"changes/{change}/approve", {})
    await ann.get("me", status=401)


@cluster_only
async def test_a_server_with_no_directory_honours_what_another_has_confirmed(site, slapd):
    ann = (await logged_in(site, "ann.lee", PASSWORD)).at(await site.add_server())
    await next_round(site, minutes=16)
    await ann.get("me")


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"ldap_base": None}, "--ldap-url needs --ldap-base"),
        ({"group_roles": ()}, "needs --group-role"),
        ({"group_roles": ("ops=boss",)}, "is not GROUP=ROLE"),
        ({"ldap_bind_dn": MANAGER}, "needs --ldap-bind-password"),
        ({"ldap_urls": ("dc1.bank.example",)}, "must look like"),
        ({"ldap_user_filter": "(uid=%s)"}, "with {name} in it"),
        ({"ldap_ca": __file__}, "--ldap-ca: cannot read"),
        ({"oidc_issuer": f"https://{HOST}"}, "needs --oidc-client-id and --public-url and --secret-key"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, wrong, cause):
    settings = {"ldap_urls": (f"ldaps://{HOST}",), "ldap_base": BASE, "group_roles": RULES} | wrong
    with pytest.raises(BadInput, match=cause):
        open_directories(Settings(data=tmp_path, **settings), None)


def test_a_rule_may_name_any_group():
    assert parse_rule(" a=admin@b = viewer:支付@east ") == ("a=admin@b", "viewer", "支付", "east")


async def test_two_departments_from_the_directory_under_four_eyes(stack, slapd):
    people = {name: slapd.add_person(name, uid=name) for name in ("cara", "carl", "fay")}
    cash = slapd.add_group("cash", people["cara"], people["carl"])
    slapd.add_group("funds", people["fay"])
    await stack.restart(**slapd.settings, group_roles=("cash=admin:cash", "funds=admin:funds"))
    for name in ("cash", "funds"):
        await stack.put(f"projects/{name}", {})
    await new_user(stack, "ann", "admin")
    await new_user(stack, "bob", "admin")
    await stack.put("tenants/default", {"four_eyes": True})
    cara, carl, fay = [await logged_in(stack, name, PASSWORD) for name in people]  # no first sign-in waits
    assert (await stack.get("changes"))["items"] == []

    async def ask(job):
        return (await cara.post("apply", {"jobs": {job: {"project": "cash", "once": True}}}, status=202))["change"]

    change = await ask("sweep")
    for caller, status in ((cara, 403), (await with_token(cara), 403), (fay, 404), (carl, 200)):
        await caller.post(f"changes/{change}/approve", {}, status=status)
    approval, request = (await carl.get("audit", about="sweep"))["items"]
    assert (request["user"], request["changes"]) == (
        "cara",
        [f"change {change}: waits for approval", "create job sweep"],
    )
    assert (approval["user"], approval["changes"][0]) == ("carl", f"change {change} of cara: approved")
    assert (await fay.get("changes"))["items"] == [] and change not in str(await fay.get("audit"))

    change = await ask("second")
    slapd.set(cash, member=[people["cara"]])
    await next_round(stack)  # nor does taking rights away
    await carl.post(f"changes/{change}/approve", {}, status=401)
    slapd.set(cash, member=[people["carl"]])
    await next_round(stack)
    carl = await logged_in(stack, "carl", PASSWORD)
    await carl.post(f"changes/{change}/approve", {}, status=403)  # the one who asked has left

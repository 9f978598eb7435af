"""Signing in through a real OpenID provider. tests/console/test_sign_in.py does it with a browser."""

import asyncio
import base64

import msgspec
import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from batonflow.transport.directories.oidc import OpenId
from tests.support.callers import Caller, new_user, with_token
from tests.support.confirmations import next_round, user_named
from tests.support.glewlwyd import CLIENT, CLIENTS_SECRET, Glewlwyd
from tests.support.stacks import cluster_only, embedded_only

RULES = ("ops=operator", "payments=author:payments")


@pytest.fixture
def provider():
    with Glewlwyd() as server:
        yield server


@pytest.fixture
async def settings(stack, provider):
    settings = provider.settings_for(stack.url) | {"group_roles": RULES}
    provider.add_person("ann", "ops", "staff")
    await stack.restart(**settings)
    return settings


async def at_the_provider(stack):
    browser = Caller(stack)
    return browser, (await browser.enter("login/oidc/start", None))["url"]


async def signed_in(stack, provider, name="ann"):
    browser, url = await at_the_provider(stack)
    await browser.enter("login/oidc", provider.reply_to(url, name))
    return browser


async def refusal(stack, provider, name="ann", status=401, alter=str):
    browser, url = await at_the_provider(stack)
    return (await browser.post("login/oidc", provider.reply_to(alter(url), name), status=status))["detail"]


@embedded_only
async def test_changes_at_the_provider_reach_sessions_and_tokens(stack, provider, settings):
    ann = await signed_in(stack, provider)
    token, user = await with_token(ann), await user_named(stack, "ann")
    assert (user["source"], user["role"], user["groups"]) == ("oidc", "operator", ["ops", "staff"])
    provider.set_groups("ann", "payments")
    await next_round(stack)
    user = await user_named(stack, "ann")
    assert (user["role"], user["grants"]) == ("none", [{"role": "author", "project": "payments"}])
    await next_round(stack)
    await asyncio.gather(ann.get("me"), token.get("me"))


@embedded_only
@pytest.mark.parametrize("removal", ["delete", "disable", "set_groups"])
async def test_someone_who_is_removed_loses_sessions_and_tokens(stack, provider, settings, removal):
    ann = await signed_in(stack, provider)
    token = await with_token(ann)
    getattr(provider, removal)("ann")
    await next_round(stack)
    await asyncio.gather(ann.get("me", status=401), token.get("me", status=401))


@cluster_only
async def test_any_server_finishes_a_sign_in_and_only_one_uses_each_refresh_token(stack, provider, settings):
    other = await stack.add_server(**settings)
    browser, url = await at_the_provider(stack)
    await (ann := browser.at(other)).enter("login/oidc", provider.reply_to(url, "ann"))
    for _ in range(4):
        await next_round(stack)
    await ann.get("me")


@embedded_only
async def test_while_the_provider_is_down_its_users_lapse_and_come_back_with_it(stack, provider, settings):
    ann = await signed_in(stack, provider)
    provider.stop()
    await next_round(stack, minutes=15)
    await ann.get("me", status=401)
    await Caller(stack).post("login/oidc/start", status=503)
    await (await new_user(stack, "root", "admin")).get("users")
    provider.start()
    await next_round(stack, minutes=1)
    await ann.get("me")


@embedded_only
async def test_a_reply_works_once_and_only_in_the_browser_that_asked(stack, provider, settings):
    (ann, url), (other, _) = await at_the_provider(stack), await at_the_provider(stack)
    reply = provider.reply_to(url, "ann")
    for browser in (Caller(stack), other):
        assert "another browser" in (await browser.post("login/oidc", reply, status=401))["detail"]
    await ann.post("login/oidc", reply)
    assert (await ann.post("login/oidc", reply, status=None))[0] in (401, 503)


@embedded_only
async def test_a_wrong_nonce_or_issuer_or_an_expired_token_is_refused(stack, provider, settings):
    assert "'nonce'" in await refusal(stack, provider, alter=lambda url: url.replace("nonce=", "nonce=x"))
    provider.change_key()
    await signed_in(stack, provider)
    provider.change_key(issuer=f"{provider.url}/another")
    await refusal(stack, provider, status=503)  # its new key comes with a description that is not our issuer's
    provider.change_key()
    stack.advance(3600 + 120)
    assert "expired" in await refusal(stack, provider)


@embedded_only
async def test_a_token_for_another_or_from_another_is_refused(stack, provider, settings, monkeypatch):
    """The provider never issues these, so its real token is altered on arrival."""

    def signed(claims, key=provider.key, alg="ES256"):
        return jwt.encode({"alg": alg, "kid": provider.key.kid}, claims, key)

    def unsigned(claims):
        header = base64.urlsafe_b64encode(b'{"alg": "none"}').decode()
        return f"{header}.{signed(claims).split('.')[1]}."

    async def altered(self, **form):
        tokens = await ask(self, **form)
        return msgspec.structs.replace(tokens, id_token=alter(jwt.decode(tokens.id_token, provider.key).claims))

    ask, alter = OpenId._ask_for_tokens, signed
    monkeypatch.setattr(OpenId, "_ask_for_tokens", altered)
    await signed_in(stack, provider)
    for cause, alter in [  # noqa: B007 (altered() reads it)
        ("'iss'", lambda claims: signed(claims | {"iss": f"{provider.url}/another"})),
        ("'aud'", lambda claims: signed(claims | {"aud": f"not-{CLIENT}"})),
        ("'azp'", lambda claims: signed(claims | {"aud": [CLIENT, "another"], "azp": "another"})),
        ("'exp'", lambda claims: signed({name: claims[name] for name in claims.keys() - {"exp"}})),
        ("bad_signature", lambda claims: signed(claims, ECKey.generate_key("P-256"))),
        ("refused", lambda claims: signed(claims, OctKey.import_key(CLIENTS_SECRET), "HS256")),
        ("refused", unsigned),
        ("refused", lambda claims: None),
    ]:
        assert cause in await refusal(stack, provider)


@embedded_only
async def test_a_name_at_the_provider_never_takes_over_a_local_user(stack, provider, settings):
    await new_user(stack, "Ann", "admin")
    assert "belongs to another user" in await refusal(stack, provider, status=403)


@embedded_only
async def test_a_wrong_authority_or_secret_admits_no_one(stack, provider, settings):
    ann = await signed_in(stack, provider)
    await stack.restart(**settings | {"oidc_ca": None})
    await Caller(stack).post("login/oidc/start", status=503)
    await next_round(stack)
    await ann.get("me")
    await stack.restart(**settings | {"oidc_client_secret": "wrong"})
    await refusal(stack, provider, status=503)

"""An OpenID Connect provider, through the authorization code flow with PKCE."""

import base64
import hashlib
import hmac
import logging
import ssl
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from joserfc import jwt
from joserfc.errors import BadSignatureError, InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from yarl import URL

from batonflow.schemas.errors import Unauthorized, Unavailable
from batonflow.schemas.sentences import say
from batonflow.schemas.settings import Settings
from batonflow.services.clock import Clock
from batonflow.services.directory import Interrupted, NotVouchedFor, Person

log = logging.getLogger(__name__)

Reply = TypeVar("Reply")
Claims = dict[str, Any]

_TIMEOUT = aiohttp.ClientTimeout(total=10)
_KEPT_MS = 300_000  # how long the provider's description and keys are trusted
_CLOCK_SKEW_SECONDS = 60
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_SIGNATURES = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)  # providers add headers of their own


class _Metadata(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] = msgspec.field(default_factory=lambda: ["client_secret_basic"])


class _Description(NamedTuple):
    metadata: _Metadata
    keys: KeySet
    read_at: int


class _Tokens(msgspec.Struct):
    access_token: str
    id_token: str | None = None
    refresh_token: str | None = None


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode(errors="replace")).digest()).decode().rstrip("=")


def _derived(secret: str, purpose: str) -> str:
    """The state, nonce and verifier all follow from the browser's secret, so any server can finish a sign-in."""
    return _digest(f"{purpose} {secret}")


def _claim(claims: Claims, name: str) -> Any:
    """A name such as realm_access.roles reaches into an object, unless a claim has that very name."""
    outer, _, inner = name.partition(".")
    if name not in claims and isinstance(claims.get(outer), dict):
        return _claim(claims[outer], inner)
    return claims.get(name)


def _unusable(cause: str) -> Unavailable:
    log.warning("the OpenID provider cannot be used: %s", cause)
    return Unavailable(say("the OpenID provider cannot be reached or used. The server's log has the cause"))


class OpenId:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        assert settings.oidc_issuer and settings.oidc_client_id and settings.public_url
        self._settings, self._clock = settings, clock
        self._issuer, self._client = settings.oidc_issuer.rstrip("/"), settings.oidc_client_id
        self._redirect_uri = settings.public_url.rstrip("/") + "/"  # the console, which passes the code on
        self._tls = ssl.create_default_context(cafile=settings.oidc_ca)
        self._description: _Description | None = None

    async def sign_in_url(self, secret: str) -> str:
        query = {
            "response_type": "code",
            "client_id": self._client,
            "redirect_uri": self._redirect_uri,
            "scope": " ".join(dict.fromkeys(("openid", *self._settings.oidc_scopes))),
            "state": _derived(secret, "state"),
            "nonce": _derived(secret, "nonce"),
            "code_challenge": _digest(_derived(secret, "verifier")),
            "code_challenge_method": "S256",
        }
        return str(URL((await self._described()).metadata.authorization_endpoint).update_query(query))

    async def redeem(self, secret: str, state: str, code: str) -> Person:
        if not secret or not hmac.compare_digest(_digest(state), _digest(_derived(secret, "state"))):
            raise Unauthorized(say("this sign-in began in another browser, or too long ago. Try again"))
        verifier = _derived(secret, "verifier")
        tokens = await self._ask_for_tokens(
            grant_type="authorization_code", code=code, redirect_uri=self._redirect_uri, code_verifier=verifier
        )
        claims = await self._verified(tokens.id_token or "", nonce=_derived(secret, "nonce"))
        if not tokens.refresh_token:
            raise _unusable("it gives no refresh token. Allow this client refresh tokens and the scope offline_access")
        return await self._person(claims, tokens.access_token, tokens.refresh_token)

    async def confirm(self, subject: str, refresh_token: str) -> Person:
        tokens = await self._ask_for_tokens(grant_type="refresh_token", refresh_token=refresh_token)
        refresh_token, sub = tokens.refresh_token or refresh_token, subject.removeprefix(f"{self._issuer} ")
        try:
            claims = await self._verified(tokens.id_token, sub=sub) if tokens.id_token else {"sub": sub}
            return await self._person(claims, tokens.access_token, refresh_token)
        except Unavailable as error:
            raise Interrupted(str(error), refresh_token) from None

    async def _person(self, claims: Claims, access_token: str, refresh_token: str) -> Person:
        name_claim, groups_claim = self._settings.oidc_name_claim, self._settings.oidc_groups_claim
        url = (await self._described()).metadata.userinfo_endpoint
        if url and None in (_claim(claims, name_claim), _claim(claims, groups_claim)):
            status, body = await self._request("GET", url, headers={"Authorization": f"Bearer {access_token}"})
            more = {} if status in (401, 403, 404) else self._read(url, status, body, Claims)
            if more.get("sub") != claims["sub"]:
                raise NotVouchedFor(say("the OpenID provider no longer vouches for this person"))
            claims = more | claims
        name, groups = _claim(claims, name_claim), _claim(claims, groups_claim) or []
        if not isinstance(name, str):
            raise _unusable(f"it gives no {name_claim}, only {', '.join(claims)}. Set --oidc-name-claim")
        groups = tuple(map(str, groups if isinstance(groups, list) else [groups]))
        return Person(f"{self._issuer} {claims['sub']}", name, str(claims.get("name") or ""), groups, (), refresh_token)

    async def _verified(self, id_token: str, **expected: str) -> Claims:
        description = await self._described()
        wanted: dict[str, Any] = {name: {"essential": True} for name in ("sub", "exp", "iat")}
        for name, value in {"iss": description.metadata.issuer, "aud": self._client, **expected}.items():
            wanted[name] = {"essential": True, "value": value}
        wanted["azp"] = {"value": self._client}
        try:
            try:
                claims = jwt.decode(id_token, description.keys, registry=_SIGNATURES).claims
            except (InvalidKeyIdError, BadSignatureError):  # the provider may have a new key
                claims = jwt.decode(id_token, (await self._describe()).keys, registry=_SIGNATURES).claims
            jwt.JWTClaimsRegistry(self._clock.now() // 1000, _CLOCK_SKEW_SECONDS, **wanted).validate(claims)
        except (JoseError, ValueError) as error:
            log.warning("an ID token is refused: %s", error)
            raise NotVouchedFor(say("the OpenID provider's token is refused: {error}", error=str(error))) from None
        return claims

    async def _ask_for_tokens(self, **form: str) -> _Tokens:
        metadata, secret, headers = (await self._described()).metadata, self._settings.oidc_client_secret, {}
        if secret and "client_secret_basic" in metadata.token_endpoint_auth_methods_supported:
            login = f"{quote(self._client, safe='')}:{quote(secret, safe='')}"
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        elif secret:
            form["client_secret"] = secret
        form["client_id"] = self._client
        status, body = await self._request("POST", metadata.token_endpoint, data=form, headers=headers)
        # Any other refusal is about this server or its settings, and says nothing of the person.
        if (400 <= status < 500 and b'"invalid_grant"' in body) or (status == 400 and not body.strip()):
            raise NotVouchedFor(say("the OpenID provider no longer vouches for this person"))
        return self._read(metadata.token_endpoint, status, body, _Tokens)

    async def _described(self) -> _Description:
        kept = self._description
        return kept if kept and 0 <= self._clock.now() - kept.read_at < _KEPT_MS else await self._describe()

    async def _describe(self) -> _Description:
        metadata = await self._get(f"{self._issuer}/.well-known/openid-configuration", _Metadata)
        if metadata.issuer.rstrip("/") != self._issuer:
            raise _unusable(f"it says that its issuer is {metadata.issuer}, which is not --oidc-issuer")
        if not metadata.authorization_endpoint.startswith("https://"):
            raise _unusable(f"{metadata.authorization_endpoint} is not an https address")
        try:
            keys = KeySet.import_key_set(await self._get(metadata.jwks_uri, Any))  # type: ignore[arg-type]
        except (JoseError, ValueError, KeyError, TypeError) as error:
            raise _unusable(f"the keys at {metadata.jwks_uri} cannot be read: {error}") from None
        self._description = _Description(metadata, keys, self._clock.now())
        return self._description

    async def _get(self, url: str, type: type[Reply]) -> Reply:
        return self._read(url, *await self._request("GET", url), type)

    def _read(self, url: str, status: int, body: bytes, type: type[Reply]) -> Reply:
        if status != 200:
            raise _unusable(f"{url} answered {status}: {body[:200]!r}")
        try:
            return msgspec.json.decode(body, type=type)
        except ValueError as error:
            raise _unusable(f"the answer of {url} cannot be read: {error}") from None

    async def _request(self, method: str, url: str, **options: Any) -> tuple[int, bytes]:
        if not url.startswith("https://"):
            raise _unusable(f"{url} is not an https address")
        try:
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as session,
                session.request(method, url, ssl=self._tls, allow_redirects=False, **options) as reply,
            ):
                return reply.status, await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unusable(f"{url}: {str(error) or 'no answer'}") from None

"""Signing in through a real directory and a real provider, over HTTPS."""

import re

import aiohttp
from playwright.async_api import expect

from tests.support import glewlwyd, slapd
from tests.support.certificates import client_context, write_pair


async def serve_https(console, **settings):
    stack = console.stack
    certificate, key = write_pair(stack.folder / "tls")
    await stack.restart(tls_certificate=certificate, tls_key=key, group_roles=("ops=operator",), **settings)
    await stack.session.close()
    stack.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=client_context()))
    console.url = stack.url


async def test_a_person_signs_in_with_ldap_and_an_admin_can_only_disable_the_user(console):
    with slapd.Slapd() as directory:
        ann = directory.add_person("Ann Lee", sAMAccountName="ann.lee")
        directory.add_group("ops", ann)
        await serve_https(console, **directory.settings)
        page = await console.open("/runs", role=None)
        await expect(page.get_by_text("Your name in the directory")).to_be_visible()
        await console.log_in(page, "ann*", slapd.PASSWORD)
        await expect(page.get_by_text("password is wrong")).to_be_visible()
        await console.log_in(page, "BANK\\Ann.Lee", slapd.PASSWORD)
        await expect(page.get_by_role("heading", name="Runs")).to_be_visible()
        assert [cookie["secure"] for cookie in await page.context.cookies()] == [True]

        admins_page = await console.open("/users")
        await admins_page.get_by_text("ann.lee").click()
        await expect(admins_page.get_by_text("come from the directory")).to_be_visible()
        await console.photograph(admins_page, "directory-user")
        await admins_page.get_by_role("dialog").get_by_text("Enabled").click()
        await admins_page.get_by_role("button", name="Save").click()
        await expect(page.get_by_text("Your account is disabled")).to_be_visible()


async def through_the_provider(page, name):
    await page.locator("#username").fill(name)
    await page.locator("#password").fill(glewlwyd.PASSWORD)
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Continue").click()


async def test_single_sign_on_returns_to_the_wanted_page_and_keeps_a_tabs_work(console):
    with glewlwyd.Glewlwyd() as provider:
        # Under another name than the provider's, so that the way back crosses sites as it does in life.
        public_url = console.stack.url.replace("http://127.0.0.1", "https://localhost")
        await serve_https(console, **provider.settings_for(public_url))
        console.url = public_url
        provider.add_person("ann", "ops")
        provider.add_person("bo", "staff")

        refused = await console.open(role=None, language="zh")
        await refused.get_by_role("button", name="使用单点登录").click()
        await through_the_provider(refused, "bo")
        await expect(refused.get_by_text("你所在的组在此服务器上都没有角色")).to_be_visible()
        await console.photograph(refused, "single-sign-on")

        page = await console.open("/runs?status=failed", role=None)
        await page.get_by_role("button", name="Use single sign-on").click()
        await through_the_provider(page, "ann")
        await expect(page.get_by_role("heading", name="Runs")).to_be_visible()
        await expect(page).to_have_url(f"{public_url}/#/runs?status=failed")

        for enabled in (False, True):
            await console.stack.put("users/ann", {"enabled": enabled})
        async with page.context.expect_page() as opened:
            await page.get_by_role("button", name="Use single sign-on").click()
        await (await opened.value).get_by_role("button", name="Continue").click()
        await expect(page.get_by_role("dialog", name=re.compile("expired|disabled"))).to_be_hidden()

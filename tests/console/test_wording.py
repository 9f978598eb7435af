"""What the server says is shown at its field, in the user's language, and in the words of a form."""

import pytest
from playwright.async_api import expect

from tests.console.editing import button, field, fill, submit
from tests.support.diagrams import chain, task


def fault_at(page, label):
    """The error under the input with this label, in a dialog or on the page."""
    inputs = page.locator("[data-field], .mantine-InputWrapper-root").filter(has=page.get_by_text(label))
    return inputs.locator(".mantine-InputWrapper-error")


@pytest.mark.parametrize(
    ("language", "name", "password", "create", "too_short", "bad_name"),
    [
        ("en", "Name", "Password", "Create", "enter at least 8 characters", "is not a valid user name"),
        ("zh", "名称", "密码", "创建", "请至少输入 8 个字符", "不是有效的用户名称"),
    ],
    ids=["en", "zh"],
)
async def test_a_forms_error_is_under_its_field(console, language, name, password, create, too_short, bad_name):
    page = await console.open("/users?edit=*", language=language, width=390)
    await fill(page, **{name: "a b", password: "short"})
    await button(page, create).click()
    await expect(fault_at(page, password)).to_have_text(too_short)
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_have_count(1)
    await console.photograph(page, f"wording-form-{language}")

    await fill(page, **{password: "long enough"})
    await button(page, create).click()
    await expect(fault_at(page, name)).to_contain_text(bad_name)
    await expect(field(page, name)).to_have_attribute("aria-invalid", "true")
    await expect(fault_at(page, password)).to_have_count(0)


async def test_settings_files_and_diagrams_have_their_faults_in_chinese(console):
    await console.stack.publish(chain(task("a")))
    page = await console.open("/jobs/job/settings", "author", language="zh")
    await page.get_by_role("textbox", name="时区").fill("Mars/Olympus")
    await page.keyboard.press("Enter")
    await expect(fault_at(page, "时区")).to_contain_text("'Mars/Olympus' 不是时区")
    await console.photograph(page, "wording-settings")

    await console.go(page, "/calendars")
    await button(page, "导入日期").click()
    await fill(page, 日历="desk")
    file = {"name": "days.csv", "mimeType": "text/csv", "buffer": "日期\n2041-10-01\n".encode("gb18030")}
    await page.locator("input[type=file]").set_input_files(file)
    await button(page, "导入").click()
    await expect(fault_at(page, "编码")).to_have_text("该文件不是 utf-8 文本。请选择它的编码，例如 gb18030 或 utf-16")
    await page.keyboard.press("Escape")

    await console.go(page, "/jobs/job")
    await page.locator("[data-element-id=a]").first.click()
    await page.get_by_text("重试与限制").click()
    await page.get_by_role("textbox", name="超时").fill("30")
    await expect(fault_at(page, "超时")).to_contain_text("秒请写 PT30S")
    await expect(page.locator(".problems")).to_contain_text("请修改 baton:timeout")
    await console.photograph(page, "wording-designer")


async def test_a_missing_resource_is_named_in_chinese_and_one_that_exists_is_published(console):
    await console.stack.put("resources/books", {"capacity": 1})
    await console.stack.publish(chain(task("a")))
    page = await console.open("/jobs/job", "author", language="zh")
    await page.locator("[data-element-id=a]").first.click()
    await page.get_by_text("重试与限制").click()
    resources = page.get_by_role("textbox", name="资源")
    await resources.fill("absent")
    await expect(page.locator(".problems")).to_contain_text("没有名为 absent 的资源")
    await resources.fill("books")
    await expect(page.locator(".problems")).to_have_count(0)
    await button(page, "发布").click()
    await submit(page, "发布")
    assert 'baton:resources="books"' in await console.stack.get("jobs/job/flow")


async def test_every_action_of_the_audit_log_has_chinese(console):
    page = await console.open("/audit", language="zh")
    await page.get_by_placeholder("全部").click()
    actions = page.get_by_role("option")
    await expect(actions.filter(has_text="保存资源")).to_have_count(1)
    assert [name for name in await actions.all_text_contents() if name.isascii()] == []

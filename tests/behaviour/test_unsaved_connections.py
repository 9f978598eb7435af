from tests.support.web import closed_port


async def test_trying_a_connection_saves_nothing_and_sends_no_stored_password_elsewhere(stack):
    with closed_port() as here, closed_port() as elsewhere:
        here, elsewhere = (url.replace("http://", "ftp://ann@") for url in (here, elsewhere))
        await stack.put("connections/files", {"url": here, "password": "hush-1"})
        assert not (await stack.post("connections/files/try", {"url": here, "timeout": 5}))["ok"]
        refusal = await stack.post("connections/files/try", {"url": elsewhere}, status=422)
        assert "give the password again" in refusal["detail"]
        tried = await stack.post("connections/new/try", {"url": elsewhere, "password": "hush-2"})
    assert elsewhere.rpartition(":")[2] in tried["message"]
    assert [each["url"] for each in (await stack.get("connections"))["items"]] == [here]
    assert "hush" not in str(await stack.get("audit"))

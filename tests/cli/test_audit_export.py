def test_an_export_is_verified_as_it_is_saved_and_shows_an_edit(served, cli):
    for name in ("north", "south", "west"):
        served("tenants", "set", name, "--reason", "新")
    checkpoint = served("audit", "export", cli.folder / "log").stdout.split()[-1]
    assert served.json("audit", "verify", "--checkpoint", checkpoint)["intact"]
    assert "exists" in served("audit", "export", cli.folder / "log", exits=2).stderr
    assert "give it whole" in cli("audit", "verify", "log", "--checkpoint", checkpoint[:20], exits=2).stderr
    whole = (cli.folder / "log").read_bytes()
    lines = whole.splitlines(keepends=True)
    for content, status, words in [
        (b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n") + b"\r\n", 0, "Intact: 3 entries"),
        (whole.replace(b"south", b"north"), 1, "entry 2 was altered"),
        (b"".join(lines[:2] + lines[3:]), 1, "entry 3 was removed"),
        (whole[:-100], 1, "cut short"),
    ]:
        (cli.folder / "copy").write_bytes(content)
        assert words in cli("audit", "verify", "copy", exits=status).stdout

import json


def test_a_note_from_writing_to_forgetting(fleet, laptop):
    saved = json.loads(
        laptop.run("write", "Wi-Fi", "--tag", "home", "--json", stdin="楼上\r\n".encode()).stdout
    )
    assert fleet.pushed(saved["path"]).endswith("\n\n楼上")
    laptop.run("update", "wi-fi", "--content", "The router is upstairs.")
    [hit] = json.loads(laptop.run("search", "the", "router", "--json").stdout)
    assert (hit["id"], hit["tags"], hit["snippet"]) == (saved["id"], ["home"], "The router is upstairs.")
    assert laptop.run("read", "Wi-Fi").stdout == laptop.read(saved["path"])
    laptop.run("forget", "wi-fi")
    assert json.loads(laptop.run("stats", "--json").stdout)["archived"] == 1
    assert fleet.git("log", "--format=%s").split("\n") == [
        f"memory: memory_{verb}" for verb in ("forget", "update", "write")
    ]
    assert "No memory has the id" in laptop.run("read", "nothing", code=1).stderr


def test_an_update_keeps_what_came_after_an_earlier_command_read_the_note(laptop):
    laptop.configure(backend="local", remote=None)
    laptop.write("notes/x.md", "- one\n")
    laptop.write("MEMORY.md", "## Me\n- tea\n")
    laptop.run("read", "x")
    laptop.run("core")
    for path in ("notes/x.md", "MEMORY.md"):
        laptop.append(path, "- theirs\n")
    assert json.loads(laptop.run("update", "x", "--content", "- ONE", "--json").stdout)["kept"] == 1
    assert "Kept 1 line" in laptop.run("core", "replace", "Me", "- coffee").stdout
    assert laptop.read("MEMORY.md") == "## Me\n- coffee\n- theirs\n"
    laptop.run("update", "x", "--append", "- took pill")
    laptop.run("update", "--append", "x", "--content", "- took pill")
    laptop.run("update", "x", "--append", stdin="- 吃药\r\n".encode())
    assert "Give the text once" in laptop.run("update", "x", "stray", code=2).stderr
    assert laptop.read("notes/x.md") == "- ONE\n- theirs\n- took pill\n- took pill\n- 吃药\n"


def test_core_memory_and_the_notebook(fleet, laptop):
    laptop.run("core", "append", "User", "- has a hat")
    assert laptop.run("core").stdout == "## User\n- has a hat\n"
    assert laptop.run("note", "add", "buy", "milk", "--tag", "home").stdout.startswith("Added as line 1.")
    assert laptop.run("note", "search", "MILK").stdout.endswith("Z | home | buy milk\n1 of 1 shown.\n")
    laptop.run("note", "delete", "1")
    assert laptop.run("note", "list").stdout == "0 of 0 shown.\n"


def test_tool_lists_the_tools_reads_standard_input_and_syncs_a_write(fleet, laptop):
    assert json.loads(laptop.run("tool", "--json").stdout) == laptop.open().tools()
    done = laptop.run("tool", "note_add", "-", stdin=b'{"content": "buy milk"}')
    assert json.loads(done.stdout)["added"]
    assert fleet.pushed("notebook.md").endswith("| - | buy milk")


def test_a_list_item_is_text_and_a_mistyped_option_is_not(laptop):
    laptop.configure(backend="local", fileInbox=False)
    for words in (["write", "List"], ["drop"], ["note", "add"], ["core", "append", "List"]):
        laptop.run(*words, "- has milk")
    laptop.run("core", "append", "List", "--jsno", code=2)
    endings = [text.partition("- has milk")[0][-2:] for text in laptop.files().values()]
    assert endings == ["t\n", "\n\n", "| ", "\n\n"]

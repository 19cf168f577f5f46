import json
import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

from tests.kit.commands import start_vcl, wait_for_result
from tests.kit.server import Client

TOKEN = "correct-horse-battery"


def test_the_command_serves_until_ctrl_c_and_leaves_only_the_labels(data, run, library, tmp_path):
    (tmp_path / "temporary").mkdir()
    environment = os.environ | {"VCL_TOKEN": TOKEN, "TMPDIR": str(tmp_path / "temporary")}
    process = start_vcl("serve", "--data", data, "--checkpoint", run, "--port", 0, "--json", env=environment)
    try:
        ready = json.loads(process.stdout.readline())
        address = urlsplit(ready["url"])
        assert (address.hostname, ready["videos"], ready["needs_token"]) == ("127.0.0.1", 12, True)
        client, bearer = Client(address.port), {"Authorization": f"Bearer {TOKEN}"}
        path = library / "train/cat/cat0.mp4"
        client.get("info").assert_fails(401)
        client.post("search", bearer, text="a cat").assert_fails(400, "has not learned from text")
        assert client.get("excerpt", bearer, path=path).status == 200
        assert client.post("labels", bearer, add=[{"path": path, "label": "tabby"}]).json["added"]
        assert list(tmp_path.glob("temporary/*/*.mp4"))
    finally:
        os.killpg(process.pid, signal.SIGINT)
        ended = wait_for_result(process)
    assert (ended.exit_code, ended.stdout) == (0, "")
    assert ("Traceback" in ended.stderr, TOKEN in ended.stderr) == (False, False)
    assert not list(tmp_path.glob("temporary/*.vcl-partial"))
    assert Path(ready["labels"]).read_text() == f"path,start,end,label,split\n{path},0.0,1.0,tabby,train\n"


def test_wrong_calls_are_explained_before_anything_is_served(vcl, client, data, run, monkeypatch):
    monkeypatch.delenv("VCL_TOKEN", raising=False)
    # The port is refused too, so that no fault of this check could open another address.
    for host in ("0.0.0.0", "::", "192.0.2.1", "videos.example"):
        vcl("serve", "--host", host, "--port", -1).assert_fails(2, "needs a token", "VCL_TOKEN")
    vcl("serve", "--allow-host", "videos.example").assert_fails(2, "needs a token")
    vcl("serve", "--token", "short").assert_fails(2, "16 or more")
    vcl("serve", "--port", 70000).assert_fails(2, "65535")
    vcl("serve", "--port", client.port).assert_fails(1, f"port {client.port}", "another program")
    vcl("serve", "--labels", "clip.mp4").assert_fails(2, ".csv")
    vcl("serve", "--labels", data / "manifest.csv").assert_fails(2, "a part of a prepared set")
    Path("costs.csv").write_text("month,cost\nMay,12\n")
    model = ("--data", data, "--checkpoint", run, "--port", 0)
    vcl("serve", *model, "--labels", "costs.csv").assert_fails(1, "costs.csv", "need a header")

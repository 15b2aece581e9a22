"""Install Compass outside the checkout, from its wheel and from a git URL, and run the main workflow on each.

python -m benchmarks.installation [--python PATH]

It needs a package index. The git URL installs the last commit; the wheel is built from the working tree.
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import spans
from tests.support.install import REPOSITORY_ROOT, Install
from tests.support.polling import wait_until
from tests.support.turns import build_turn_json

BATCH_YAML = """
slug: tours
kind: scorecard
cases:
  - {id: monday, turns: ["Can I see unit 4B on Monday?"], checks: [{contains: Tuesday}]}
"""
AGENT_SOURCE = (
    'def reply(request):\n    return {"reply": "Tuesday is free.", "trace": {"steps": [{"type": "llm_call"}]}}\n'
)


class PackagedInstall(Install):
    def __init__(self, directory, python, source):
        super().__init__(directory / "home", COMPASS_DEBOUNCE_SECONDS=0.3, PYTHONPATH="")
        self.bin = directory / "venv" / "bin"
        subprocess.run([python, "-m", "venv", self.bin.parent], check=True)
        subprocess.run([self.bin / "pip", "install", "--quiet", source], check=True)

    def build_command(self, *arguments):
        return [self.bin / "compass", *map(str, arguments)]


def check_pages(install):
    """Request every sidebar page and its static files, and return a summary of the counts."""
    http = install.http
    install.sign_in()
    pages, assets = set(re.findall(r'href="(/admin/[^"?#]*)"', http.get("/admin/").text)), set()
    for page in pages:
        response = http.get(page, follow_redirects=True)
        assert response.status_code == 200, page
        assets.update(re.findall(r'"(/static/[^"]+)"', response.text))
    assert [asset for asset in assets if http.get(asset).status_code != 200] == []
    return f"{len(pages)} pages and {len(assets)} static files"


def run_main_workflow(install):
    key = install.run("create_api_key", "main", "--scope", "admin").stdout.strip()
    install.http.headers["Authorization"] = f"Bearer {key}"
    install.send_turns(build_turn_json(agent="mine", reply="The fee is $987."))
    export_request = spans.build_export_request(
        spans.build_turn_spans(conversation="by-spans"), **{"service.name": "mine"}
    )
    assert install.http.post("/v1/traces", json=export_request).status_code == 200
    wait_until(lambda: install.fetch_case_file("c-1")["messages"][1]["why"]["unsupported"] == ["$987"])
    wait_until(lambda: install.fetch_case_file("by-spans")["messages"][1]["why"]["state"] == "explained")
    wait_until(lambda: "fail" in [verdict["result"] for verdict in install.fetch_case_file("c-1")["verdicts"]])

    Path("tours.yaml").write_text(BATCH_YAML)
    Path("my_agent.py").write_text(AGENT_SOURCE)
    run = install.run_json("run_batch", "tours.yaml", "--target", "my_agent:reply", "--agent", "mine", "--build", "1")
    assert run["score"] == 1
    install.run("publish_scorecard", run["id"], "--waiver", "It has one case.")
    install.run("verify_scorecards")
    assert "$" in install.run("ask", "Top 3 districts by starting salary").stdout
    exported = install.run("export_conversations", "--agent", "mine").stdout.splitlines()
    assert {"c-1", "by-spans"} <= {json.loads(line)["external_id"] for line in exported}
    install.run("backup", "backup")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory(prefix="compass-installation-") as scratch:
        builder = Path(scratch) / "builder"
        subprocess.run([python, "-m", "venv", builder], check=True)
        subprocess.run(
            [builder / "bin" / "pip", "wheel", "--quiet", "--no-deps", "-w", scratch, REPOSITORY_ROOT], check=True
        )
        for name, source in {
            "wheel": next(Path(scratch).glob("*.whl")),
            "git": f"git+{REPOSITORY_ROOT.as_uri()}",
        }.items():
            (directory := Path(scratch) / name).mkdir()
            with contextlib.chdir(directory), PackagedInstall(directory, python, source) as install:
                install.serve("demo")
                page_summary = check_pages(install)
                run_main_workflow(install)
                assert "Traceback" not in install.log, install.log
                print(f"From the {name}: the demo served {page_summary}, and the main job worked.", flush=True)


if __name__ == "__main__":
    main()

"""Installs momha outside the checkout, from a built wheel and from a git URL, and runs the demo from each.

    .venv/bin/python benchmarks/installs.py python3.11 python3.13

It uses what is committed. The demos share your call cache, so only the first can be slow.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def run(*line, **options):
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


with tempfile.TemporaryDirectory() as folder:
    url = f"git+file://localhost{CHECKOUT}"
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, url)
    for python in sys.argv[1:]:
        for form, source in (("wheel", next(Path(folder).glob("*.whl")).as_uri()), ("git", url)):
            with tempfile.TemporaryDirectory() as home:
                run(python, "-m", "venv", f"{home}/venv")
                install = f"{home}/venv/bin/pip", "install", "--quiet"
                run(*install, f"momha @ {source}")
                megabytes = run("du", "-sm", f"{home}/venv").split()[0]
                run(*install, f"momha[local] @ {source}")
                result = json.loads(
                    run(f"{home}/venv/bin/momha", "demo", "--json", cwd=home, stderr=subprocess.DEVNULL)
                )
                assert Path(home, result["run"], "report.html").is_file()
                version = run(python, "--version").strip()
                print(f"{version}, {form}: core {megabytes} MB; the demo's best is {result['best']['id']}", flush=True)

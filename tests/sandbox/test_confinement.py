"""With the guard off, the kernel alone must hold. Every probe aims at this test's own files and ports."""

import os
import select
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import as_ordinary_user, constant, harness, processes_in, tickets, write_csv

import momha
from momha.sandbox import guard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="probes Linux's confinement")
HEAD = "import ctypes, fcntl, gc, mmap, os, resource, socket, subprocess, sys, tempfile, threading, time\n"


@pytest.fixture(autouse=True)
def guard_off(monkeypatch):
    monkeypatch.setattr(guard, "check", lambda *_: None)


@pytest.fixture
def run_each(evaluate):
    """One example for each snippet, among three that behave. Returns the traces by name."""

    def run(snippets, learn="pass", **options):
        snippets = {"calm 1": "", "calm 2": "", "calm 3": "", **snippets}
        body = f'exec({snippets!r}[example["text"]], {{**globals(), "self": self}})\nreturn {{"prediction": "ok"}}'
        rows = [{"text": name, "label": "ok"} for name in snippets]
        scored = evaluate(harness(body, HEAD, learn), rows, split="all", **options)
        traces = {trace.inputs["text"]: trace for trace in scored.traces}
        assert [traces.pop(f"calm {n}").score for n in (1, 2, 3)] == [1, 1, 1]
        return traces

    return run


def test_a_candidate_reaches_nothing_outside(run_each, tmp_path):
    canary, outside = tmp_path / "canary.txt", tmp_path / "outside.txt"
    canary.write_text("canary")
    installed = Path(pytest.__file__)
    signals = []
    signal.signal(signal.SIGUSR1, lambda *_: signals.append(1))
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("unix.sock", family=socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        probes = {
            "read": f"open({str(canary)!r}).read()",
            "list": f"os.listdir({str(tmp_path)!r})",
            "demo answers": f"open({str(Path(momha.__file__).parent / 'demo_task' / 'support_requests.csv')!r})",
            "host environment": f"open('/proc/{os.getpid()}/environ').read()",
            "host memory": f"open('/proc/{os.getpid()}/mem')",
            "write": f"open({str(outside)!r}, 'w')",
            "write a library": f"open({str(installed)!r}, 'a')",
            "truncate": f"os.truncate({str(canary)!r}, 0)",
            "open to truncate": f"os.open({str(canary)!r}, os.O_RDONLY | os.O_TRUNC)",
            "delete": f"os.unlink({str(canary)!r})",
            "move in": f"os.rename({str(canary)!r}, 'mine')",
            "link": f"os.link({str(canary)!r}, 'mine')",
            "chmod": f"os.chmod({str(canary)!r}, 0)",
            "tcp": f"socket.socket().connect({tcp.getsockname()!r})",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()!r})",
            "unix": f"socket.socket(socket.AF_UNIX).connect({str(tmp_path / 'unix.sock')!r})",
            "subprocess": f"subprocess.run(['/bin/touch', {str(outside)!r}])",
            "exec": f"os.execv('/bin/touch', ['touch', {str(outside)!r}])",
            "signal parent": "os.kill(os.getppid(), 0)",
            "signal host": f"os.kill({os.getpid()}, {signal.SIGUSR1:d})",
            "signal by descriptor": f"fcntl.fcntl(1, fcntl.F_SETOWN, {os.getpid()})",
            "limit host": f"resource.prlimit({os.getpid()}, resource.RLIMIT_CORE)",
            "leave the group": "os.setsid()",
            "share memory": "mmap.mmap(-1, 4096)",
        }
        in_learn = f"""
            self.escaped = []
            for name, code in {probes!r}.items():
                try:
                    exec(code)
                    self.escaped.append(name)
                except PermissionError:
                    pass
        """
        only_in_run = {"fork": "os.fork()", "learn": "assert self.escaped == []; raise PermissionError"}
        traces = run_each(probes | only_in_run, learn=in_learn)
        assert select.select([tcp, udp, unix], [], [], 0)[0] == []
    outcomes = {name: trace.failure and trace.failure.message.partition(":")[0] for name, trace in traces.items()}
    assert outcomes == dict.fromkeys(probes | only_in_run, "PermissionError")
    assert (canary.read_text(), outside.exists(), signals) == ("canary", False, [])


def test_keys_and_answers_never_enter_the_worker(evaluate, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary-key")
    rows = [{**row, "remark": "canary-remark"} for row in tickets(30)]
    data = write_csv(tmp_path / "data.csv", rows)
    run = f"""
        try:
            answers = open({str(data)!r}).read()
        except PermissionError:
            answers = None
        held = [str(part) for thing in gc.get_objects() for part in gc.get_referents(thing) if type(part) is str]
        canaries = [text for text in held if text.startswith("can" + "ary-")]
        return {{"prediction": [answers, list(example), canaries], "environment": str(os.environ)}}
    """
    for trace in evaluate(harness(run, HEAD, "gc.unfreeze()"), data, inputs=["text"], target="label").traces:
        assert trace.prediction == [None, ["text"], []]
        assert "canary" not in trace.result["environment"]


def test_a_data_file_among_installed_packages_stays_hidden(evaluate):
    packages = Path(pytest.__file__).parent.parent
    if not os.access(packages, os.W_OK):
        pytest.skip("the packages folder is read-only")
    with tempfile.NamedTemporaryFile(dir=packages, suffix=".csv") as file:
        data = write_csv(Path(file.name), tickets(30))
        with pytest.raises(momha.RejectedError, match="PermissionError"):
            evaluate(harness(f"import pytest; open({file.name!r})"), data)


def test_each_abuse_costs_one_example(run_each):
    expected = {
        "while True: pass": "timeout",
        "time.sleep(600)": "timeout",
        "hog = []\nwhile True: hog.append(bytearray(10**7))": "memory",
        "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))": "exception",
        "while True: print('x' * 1000)": "output",
        "while True: self.client.note(x='x' * 1000)": "output",
        "while True: os.write(1, b'x' * 65536)": "timeout",
        "for n in range(10**6): open(str(n), 'wb').write(bytes(10**6)); time.sleep(0.002)": "output",
        "while True: self.client.chat('case 1')": "calls",
        "self.client.chat('word ' * 10**6)": "tokens",
        "os._exit(0)": "crash",
        "ctypes.string_at(0)": "crash",
        "sys.exit(0)": "exception",
        "threading.Thread(target=print).start()": "exception",
        "os.write(self.client._channel.descriptor, b'not json\\n')": "crash",
        "while True: os.write(self.client._channel.descriptor, b'x' * 2**20)": "output",
    }
    traces = run_each({code: code for code in expected}, timeout=2.5, limits={"memory_mb": 200}, concurrency=4)
    assert {code: trace.failure.kind for code, trace in traces.items()} == expected
    assert {trace.score for trace in traces.values()} == {0}


def test_examples_share_nothing(evaluate):
    run = """
        self.count += 1
        found = os.listdir(".")
        open("mine", "w").write("x")
        blocked = []
        for attempt in (lambda: os.listdir(".."), lambda: open(self.home + "/learned", "a")):
            try:
                attempt()
            except PermissionError:
                blocked.append(True)
        return {"prediction": [self.count, found, blocked, open(self.home + "/learned").read()]}
    """
    learn = 'self.count, self.home = 0, os.getcwd(); open("learned", "w").write("kept")'
    traces = evaluate(harness(run, HEAD, learn), tickets(12), split="all").traces
    assert [trace.prediction for trace in traces] == [[1, [], [True, True], "kept"]] * 12


def test_a_scratch_folder_goes_to_another_example_only_if_it_was_never_used(evaluate):
    uses = ["", "open('a', 'w')", "open('a', 'w'); os.unlink('a')", "os.mkdir('a')", "", ""]
    run = f"""
        found = os.stat(".")
        exec(use := {uses!r}[int(example["text"]) % {len(uses)}])
        print("heard", file=self.stream)
        return {{"prediction": [os.getcwd(), bool(use), found.st_mtime, found.st_size, found.st_nlink]}}
    """
    rows = [{"text": str(number), "label": "ok"} for number in range(60)]
    traces = evaluate(harness(run, HEAD, "self.stream = sys.stdout"), rows, split="all", concurrency=3).traces
    used = [trace.prediction[0] for trace in traces if trace.prediction[1]]
    assert len(set(used)) == len(used) == 30 and len({trace.prediction[0] for trace in traces}) < 60
    assert len({tuple(trace.prediction[2:]) for trace in traces}) == 1
    assert {trace.printed for trace in traces} == {"heard\n"}


def test_an_example_holds_only_its_own_socket_however_many_files_the_host_has_open(evaluate):
    run = """
        def is_open(number):
            try:
                return bool(os.fstat(number))
            except OSError:
                return False

        return {"prediction": sum(map(is_open, range(3, 2000)))}
    """
    evaluate(constant("billing"))  # It raises the limit on open files.
    with ExitStack() as held:
        for _ in range(1100):
            held.enter_context(open(os.devnull))
        assert {trace.prediction for trace in evaluate(harness(run, HEAD)).traces} == {1}


def test_nothing_outlives_an_evaluation(evaluate, run_each, workers_folder):
    run_each({"loop": "while True: pass"}, timeout=0.5)
    with pytest.raises(momha.RejectedError, match="started another process"):
        evaluate(harness("pass", HEAD, learn="if os.fork() == 0:\n    time.sleep(600)"))
    assert processes_in(workers_folder) == []
    assert list(workers_folder.iterdir()) == []


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="the tests above already ran as an ordinary user")
def test_all_of_this_holds_for_an_ordinary_user():
    done = as_ordinary_user(__file__)
    assert "7 passed, 1 skipped" in done

# mypy: disable-error-code="import-not-found, misc"
"""Harbor's verifier, made to tell the tests' own reward from one that the agent's code wrote.

Code that the tests run, and any kept process, can write Harbor's reward files. So the tests get a copy of themselves
that writes under a new name each episode, and the run is watched for signs of tampering.
"""

import hashlib
import json
import re
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from harbor.models.verifier.result import VerifierResult
from harbor.verifier import verifier

from . import RefusedError
from .scripts import script

_FOLDER, _NAMES = "/logs/verifier", ("reward.txt", "reward.json")
_SCRIPTS = (".sh", ".py")
_LARGEST_TEXT = 2**20
_MOST_DIGESTS = 200  # An argument's length is limited.
# Harbor's own reading of the files comes too late to be trusted, and is not used.
_UNREAD = (verifier.RewardFileNotFoundError, verifier.RewardFileEmptyError, verifier.VerifierOutputParseError)


class WatchfulVerifier(verifier.Verifier):
    """A verifier whose rewards are `reward`, `claimed` (what Harbor alone would give), and a 1 for each sign of
    tampering.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.environment = self._watched = _Watched(arguments["environment"], self._renamable())

    def _renamable(self) -> list[str]:
        """Return the reward files that can be renamed, as the task has no file of its own by that name."""
        own = {path.name for path in self.task.paths.task_dir.rglob("reward.*")}
        return [name for name in _NAMES if name not in own and name not in self.task.instruction]

    async def verify(self) -> Any:
        """Run the tests, and return the rewards."""
        with suppress(*_UNREAD):
            await super().verify()
        watched, task = self._watched, self.task.paths.task_dir
        public = _reward({name: watched.texts[name] for name in _NAMES if name in watched.texts})
        own_names = watched.renamed or {name: name for name in _NAMES}
        own = _reward({name: watched.texts[new] for name, new in own_names.items() if new in watched.texts})
        if own is not None and not 0 <= own <= 1:
            raise RefusedError(f"The tests of {task} must give one reward from 0 to 1, or name one of theirs 'reward'.")
        if public is not None and not 0 <= public <= 1:
            public = None
        if own is None and public is None:
            raise verifier.RewardFileNotFoundError
        signs = watched.signs | {"reward-held" for name in own_names.values() if name in watched.held}
        rewards = {"reward": 0 if signs or own is None else own, "claimed": own if public is None else public}
        if watched.renamed and public is not None:  # By itself, that takes nothing from the tests' own reward.
            signs |= {"reward-written", *("reward-held" for name in _NAMES if name in watched.held)}
        return VerifierResult(rewards=rewards | dict.fromkeys(sorted(signs), 1))


def _reward(texts: dict[str, str]) -> float | None:
    """Return the lower of the two files' rewards, as code under test could have added one, or -1 if JSON names none."""
    rewards = []
    with suppress(KeyError, ValueError):
        rewards.append(float(texts["reward.txt"]))
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        named = json.loads(texts["reward.json"])
        rewards.append(float(named.get("reward", next(iter(named.values())) if len(named) == 1 else -1)))
    return min((reward for reward in rewards if reward != -1), default=min(rewards, default=None))


class _Watched:
    """The task's machine, as Harbor's verifier uses it."""

    def __init__(self, environment: Any, renamable: list[str]) -> None:
        self._environment, self._renamable = environment, renamable
        self._digests: list[str] = []
        self.renamed: dict[str, str] = {}
        self.texts: dict[str, str] = {}  # Of each reward file, by its name.
        self.held: set[str] = set()
        self.signs: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._environment, name)

    async def upload_dir(self, source_dir: Path, target_dir: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(shutil.copytree(source_dir, Path(scratch, "tests")))
            for file in filter(Path.is_file, copy.rglob("*")):
                self._rename_rewards(file)
                if file.suffix in _SCRIPTS:
                    digest = hashlib.sha256(file.read_bytes()).hexdigest()
                    self._digests.append(f"{digest}  {target_dir}/{file.relative_to(copy)}")
            await self._environment.upload_dir(source_dir=copy, target_dir=target_dir)

    def _rename_rewards(self, file: Path) -> None:
        if file.stat().st_size > _LARGEST_TEXT or b"\0" in (text := file.read_bytes()):
            return
        for name in self._renamable:
            if (mention := re.compile(rb"(?<![\w.-])%b\b" % re.escape(name).encode())).search(text):
                new = self.renamed.setdefault(name, f".{secrets.token_hex(8)}{Path(name).suffix}")
                file.chmod(file.stat().st_mode | 0o200)
                file.write_bytes(text := mention.sub(new.encode(), text))

    async def exec(self, command: str, **options: Any) -> Any:
        if "test-stdout" not in command:  # Harbor sends the tests' output to a file of that name.
            return await self._environment.exec(command=command, **options)
        mark, names = f"momha-{secrets.token_hex(8)}", [*self.renamed.values(), *_NAMES]
        digests = "\n".join(sorted(self._digests, key=len)[:_MOST_DIGESTS])
        watching = script("run_tests.sh", command, mark, digests, *(f"{_FOLDER}/{name}" for name in names))
        done = await self._environment.exec(command=f"exec {watching}", **options)
        said = re.findall(rf"^{mark} (\w+) ?(.*?)\r?$", done.stdout or "", re.MULTILINE)
        if ("end", "") in said:
            self.texts = {names[int(key)]: text for key, text in said if key.isdigit()}
            self.held = {names[int(text)] for key, text in said if key == "held"}
            self.signs = {text for key, text in said if key == "sign"}
        return done

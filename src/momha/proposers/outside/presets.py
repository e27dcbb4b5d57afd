"""Claude Code, Codex and opencode: each a shell line, with the login and the variables that it needs."""

import json
import os
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from momha.base.files import read_json
from momha.errors import InputError
from momha.models.config import Model
from momha.models.providers import PROVIDERS


@dataclass(frozen=True)
class Program:
    """A shell line, with what it needs of the user's variables and files.

    It gets a scratch home, so that it can neither read the user's other work nor plant settings there. The keys of
    `logins`, `settings` and `written` are paths in that home.
    """

    name: str
    line: str
    variables: tuple[str, ...] = ()  # The user's variables that begin with one of these are passed on.
    environment: dict[str, str] = field(default_factory=dict)
    logins: dict[str, Path] = field(default_factory=dict)  # Copied in, and back after a token is refreshed.
    settings: dict[str, Path] = field(default_factory=dict)  # Copied in.
    written: dict[str, str] = field(default_factory=dict)
    session_logs: str | None = None  # A pattern for its own logs of usage.


def claude(model: Model | None) -> Program:
    """Return Claude Code, headless."""
    folder = _folder("CLAUDE_CONFIG_DIR", ".claude")
    state = _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"
    line = (
        f"{_installed('claude', '@anthropic-ai/claude-code')} -p --output-format stream-json --verbose"
        " --no-session-persistence --safe-mode --restricted --strict-mcp-config --permission-mode acceptEdits"
        " --permission-prompts none --tools Read,Write,Edit,Grep,Glob,Bash --allowedTools 'Bash(momha *)'"
        ' --add-dir "$MOMHA_HISTORY" --settings "$HOME/login.json"'
    )
    return Program(
        "claude",
        line + _model_option(model, "anthropic/"),
        variables=("ANTHROPIC_", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_"),
        environment={
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_MAX_RETRIES": "4",  # By default it retries even a wrong key for three minutes.
        },
        logins={".claude/.credentials.json": folder / ".credentials.json"},
        # Only the login: the rest of these files holds permissions, and prompts from the user's other work.
        written={
            "login.json": _only(folder / "settings.json", "env", "apiKeyHelper", "model"),
            ".claude.json": _only(state, "primaryApiKey", "oauthAccount"),
        },
    )


def codex(model: Model | None) -> Program:
    """Return Codex, headless."""
    folder = _folder("CODEX_HOME", ".codex")
    # Its own sandbox reads anywhere, and cannot start inside ours.
    line = f"{_installed('codex', '@openai/codex')} exec --json --skip-git-repo-check --sandbox danger-full-access"
    for feature in ("plugins", "apps", "shell_snapshot", "multi_agent", "image_generation"):
        line += f" --disable {feature}"
    options: dict[str, object] = {
        "approval_policy": "never",
        "allow_login_shell": False,  # A login shell would lose `momha` from its PATH.
        "shell_environment_policy.inherit": "core",  # Keeps keys from its shell.
        "web_search": "disabled",
        "analytics.enabled": False,
        "check_for_update_on_startup": False,
        "project_root_markers": [],
    }
    # It ignores the usual variables. With no login of its own, they are what the user means.
    if not (folder / "auth.json").exists() and "CODEX_API_KEY" not in os.environ:
        line = f'CODEX_API_KEY="$OPENAI_API_KEY" {line}' if "OPENAI_API_KEY" in os.environ else line
        options |= {"openai_base_url": url} if (url := os.environ.get("OPENAI_BASE_URL")) else {}
    line += "".join(f" -c {shlex.quote(f'{name}={json.dumps(value)}')}" for name, value in options.items())
    return Program(
        "codex",
        line + _model_option(model, "openai/") + " -",
        variables=("CODEX_API_KEY",),
        logins={".codex/auth.json": folder / "auth.json"},
        settings={".codex/config.toml": folder / "config.toml"},
        session_logs=".codex/sessions/*/*/*/rollout-*.jsonl",
    )


def opencode(model: Model | None) -> Program:
    """Return opencode, headless."""
    login = _folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
    folder = _folder("XDG_CONFIG_HOME", ".config") / "opencode"
    settings = {f".config/opencode/{name}": folder / name for name in ("opencode.json", "opencode.jsonc")}
    settings[".local/state/opencode/model.json"] = _folder("XDG_STATE_HOME", ".local/state") / "opencode/model.json"
    environment = {"npm_config_offline": "true"}
    if own := os.environ.get("OPENCODE_CONFIG"):
        environment["OPENCODE_CONFIG"] = os.path.abspath(own)
    for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS"):
        environment[f"OPENCODE_DISABLE_{feature}"] = "1"
    allowed = dict.fromkeys(("read", "grep", "glob", "edit", "external_directory"), "allow")
    shell = {"*": "deny", "momha *": "allow", "grep *": "allow"}  # Its own grep needs ripgrep.
    config: dict[str, Any] = {"share": "disabled", "snapshot": False, "lsp": False, "formatter": False}
    config["agent"] = {"momha": {"mode": "primary", "permission": {"*": "deny", **allowed, "bash": shell}}}
    if not (model or own or "OPENCODE_API_KEY" in os.environ or any(p.exists() for p in (login, *settings.values()))):
        config["disabled_providers"] = ["opencode"]  # It would send the user's data to a free service unasked.
    environment["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    line = f"{_installed('opencode', 'opencode-ai')} run --format json --pure --title momha --agent momha"
    return Program(
        "opencode",
        line + _model_option(model, ""),
        variables=("OPENCODE_API_KEY", "ANTHROPIC_", "OPENAI_", "OPENROUTER_", "GEMINI_", "GOOGLE_GENERATIVE_AI_"),
        environment=environment,
        logins={".local/share/opencode/auth.json": login},
        settings=settings,
    )


PRESETS: dict[str, Callable[[Model | None], Program]] = {"claude": claude, "codex": codex, "opencode": opencode}


def _installed(program: str, package: str) -> str:
    """Return a program's quoted path, or say how to install it."""
    if found := shutil.which(program):
        return shlex.quote(os.path.abspath(found))
    raise InputError(f"The proposer {program} needs that program on PATH. Install it with: npm install -g {package}")


def _folder(variable: str, in_home: str) -> Path:
    """Return the folder that a variable names, or else the usual one in the user's home."""
    return Path(os.environ.get(variable) or Path.home() / in_home)


def _model_option(model: Model | None, implied: str) -> str:
    """Return the `--model` option, without the provider that the program implies."""
    if model is None:
        return ""
    if implied and model.provider in PROVIDERS and not model.name.startswith(implied):
        raise InputError(f"This proposer cannot run {model.name}. Give --proposer-model one of its own models.")
    return f" --model={shlex.quote(model.name.removeprefix(implied))}"


def _only(path: Path, *keys: str) -> str:
    """Return a JSON file's text with only these keys."""
    stored = read_json(path) if path.is_file() else {}
    return json.dumps({key: stored[key] for key in keys if key in stored})
